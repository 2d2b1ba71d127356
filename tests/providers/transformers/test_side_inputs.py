"""Every input that changes a result is at the boundary."""

import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm
from tests.providers.transformers.small import CONFIGS, build

pytestmark = pytest.mark.models


def inputs(model):
    subnets = rm.TransformersProvider().load(model)
    return next(iter(subnets.values())).call.names


@pytest.mark.parametrize(
    ("architecture", "name"),
    [
        ("DetrForObjectDetection", "pixel_mask"),
        ("XLNetModel", "token_type_ids"),
        ("Speech2TextForConditionalGeneration", "attention_mask"),
    ],
)
def test_one_that_changes_a_result_is_there(architecture, name):
    assert name in inputs(build(architecture))


@pytest.mark.parametrize(
    ("architecture", "changes", "name"),
    [
        ("DebertaV2Model", {}, "token_type_ids"),
        ("BertModel", {"type_vocab_size": 1}, "token_type_ids"),
        ("GPT2Model", CONFIGS["BertModel"], "token_type_ids"),
        ("ASTModel", CONFIGS["BertModel"] | {"max_length": 32}, "attention_mask"),
        ("HubertForCTC", {"feat_extract_norm": "group"}, "attention_mask"),
    ],
)
def test_one_that_its_user_never_needs_is_not(architecture, changes, name):
    assert name not in inputs(build(architecture, **changes))


def test_a_padded_batch_gives_detrs_own_boxes(tmp_path):
    import transformers

    model, processor = (
        build("DetrForObjectDetection", init_std=0.5),
        transformers.DetrImageProcessor(),
    )
    for part in (model, processor):
        part.save_pretrained(tmp_path / "detr")
    (result,) = rm.export(tmp_path / "detr", to="onnx", output=tmp_path)
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (h, w, 3), np.uint8) for h, w in ((96, 40), (48, 80))]
    batch = processor(images, do_resize=False, return_tensors="pt")
    with torch.no_grad():
        own, unmasked = model(**batch).pred_boxes, model(batch.pixel_values).pred_boxes
    feed = {name: tensor.numpy() for name, tensor in batch.items()}
    (boxes,) = onnxruntime.InferenceSession(result.path).run(["pred_boxes"], feed)
    assert np.abs(boxes - own.numpy()).max() < (own - unmasked).abs().max() / 100


def test_a_speech_decoder_takes_the_signals_mask(tmp_path):
    model = build("Speech2TextForConditionalGeneration")
    signatures = rm.TransformersProvider().discover_signatures(model)
    decoder = {tensor.name: str(tensor) for tensor in signatures[1].inputs}
    assert decoder["encoder_attention_mask"] == "int64 [BATCH, FRAMES]"
