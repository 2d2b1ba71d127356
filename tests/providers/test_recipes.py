"""`init --recipe`, then an export, beside what the model's own library gives on photographs."""

import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import yaml

import remodeler as rm
from corpus.pictures import boxes_of, photographs, placement, resized
from corpus.real_models import fetch
from tests.support import cli

pytestmark = pytest.mark.models

SIZES = [(427, 640), (427, 640), (720, 1280), (333, 211), (150, 401)]


def recipe_of(model, folder):
    result = cli("init", model, "--recipe", "-o", folder / "shapes.yaml")
    assert result.exit_code == 0, result.output
    assert rm.check(folder / "shapes.yaml") == []
    return yaml.safe_load((folder / "shapes.yaml").read_text())["model"]


def exported(model, block, folder):
    (folder / "edited.yaml").write_text(yaml.safe_dump({"model": block}))
    (result,) = rm.export(model, folder / "edited.yaml", to="onnx", output=folder / "out")
    return result.signature, onnxruntime.InferenceSession(result.path)


def test_a_yolo_gives_the_boxes_of_opencv_and_numpy(tmp_path):
    shutil.copy(fetch("yolov8"), model := tmp_path / "yolo.onnx")
    block = recipe_of(model, tmp_path) | {"collapse_dims": ["BATCH"]}
    block["detections"] |= {"min_score": 1e-4, "limit": 3}  # it knows nothing of these photographs
    signature, ours = exported(model, block, tmp_path)
    assert len(signature.outputs[2].labels) == 18
    theirs, resize, found = (
        onnxruntime.InferenceSession(model),
        block["inputs"]["images"]["resize"],
        0,
    )
    for frame in photographs(SIZES):
        boxes, _, labels, count = ours.run(None, {"images": frame})
        # OpenCV's rounding to bytes reorders scores this low, so there only the best counts.
        for in_floats, places in ((True, 3), (False, 1)):
            pixels = resized(frame, (320, 320), resize, in_floats).transpose(2, 0, 1)[None] / 255
            ((raw,),) = theirs.run(None, {"images": pixels.astype(np.float32)})
            where = placement(frame.shape[:2], (320, 320), resize)
            due = boxes_of(raw[:4].T, raw[4:].T, block["detections"], where)
            assert labels[:places].tolist() == due[2][:places].tolist()
            np.testing.assert_allclose(boxes[:places], due[0][:places], atol=1)
        found += count
    assert found > 5


def test_a_detr_gives_the_boxes_of_its_own_post_processing(tmp_path):
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    config = transformers.DetrConfig(
        backbone_config=backbone,
        **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 16),
        **dict.fromkeys(["encoder_layers", "decoder_layers"], 1),
        **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 2),
        num_queries=12,
        id2label={0: "cat", 1: "dog", 2: "bird"},
        init_std=0.4,
    )
    detr = transformers.DetrForObjectDetection(config).eval()
    processor = transformers.DetrImageProcessor(size={"height": 64, "width": 96})
    for each in (detr, processor):
        each.save_pretrained(tmp_path / "detr")
    block = recipe_of(model := f"hf:{tmp_path / 'detr'}", tmp_path) | {"collapse_dims": ["BATCH"]}
    block["detections"]["min_score"], block["outputs_keep"], found = 0.1, ["logits"], 0
    _, session = exported(model, block, tmp_path)
    for frame in photographs(SIZES):
        # Pillow resizes floats here, since random weights turn its rounding into several pixels.
        picture = resized(frame, (64, 96), {"fit": "stretch"}, in_floats=True).astype(np.float32)
        with torch.no_grad():
            outputs = detr(processor(picture, do_resize=False, return_tensors="pt")["pixel_values"])
        (due,) = processor.post_process_object_detection(outputs, 0.1, [frame.shape[:2]])
        corners = due["boxes"].numpy().clip(0, frame.shape[1::-1] * 2)
        boxes, scores, labels, count = session.run(None, {"pixel_values": frame})
        assert count == len(corners)
        for box, score, label in zip(corners, due["scores"], due["labels"], strict=True):
            is_near = (np.abs(boxes - box).max(1) < 0.01) & (np.abs(scores - score.item()) < 1e-4)
            assert label.item() in labels[is_near]
        found += count
    assert found > 5


@pytest.mark.parametrize(
    ("name", "resize", "keys"),
    [
        ("ViT", {"fit": "stretch", "filter": "bilinear"}, {"color": "rgb"}),
        ("PoolFormer", {"fit": "crop", "shortest": 248, "filter": "bicubic"}, {}),
        ("MobileViT", None, {"color": "bgr -> rgb", "normalize": {"divide_by": 255}}),
        ("DeiT", None, {}),  # it stretches, and then crops
        ("Detr", None, {}),  # its size follows the frame's
    ],
)
def test_only_what_the_processor_does_is_offered(name, resize, keys):
    offered = block_for(name)["inputs"]["pixel_values"]
    assert offered.get("resize") == resize
    assert "normalize" in offered
    assert keys.items() <= offered.items()


def test_a_scaling_of_another_kind_is_not_offered():
    with pytest.raises(rm.RemodelerError, match="scales pixels in a way of its own"):
        block_for("EfficientNet")


def block_for(name):
    import transformers

    from remodeler.providers.transformers.preprocessing import block_like

    image = {"name": "pixel_values", "dtype": "float32", "shape": ("BATCH", 3, "H", "W")}
    signature = rm.SubnetSignature(name="model", inputs=[image], outputs=[image | {"name": "y"}])
    return block_like(getattr(transformers, f"{name}ImageProcessor")(), signature)
