"""`sentence_embedding`, held to sentence-transformers itself."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm
from tests.providers.transformers.small import CONFIGS, build

pytestmark = pytest.mark.models

NAME = "sentence-transformers/all-MiniLM-L6-v2"
MODES = ("weightedmean", "cls", "max", "mean", "mean_sqrt_len_tokens", "lasttoken")
IDS = torch.randint(5, 90, (3, 6), generator=torch.Generator().manual_seed(0))
MASK = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1]])


def checkpoint(folder, architecture="BertModel", modes="mean", layers=(), **changes):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
    from transformers import BertTokenizer

    build(architecture, **changes).save_pretrained(folder / "base")
    BertTokenizer().save_pretrained(folder / "base")
    parts = [Transformer(str(folder / "base")), Pooling(16, modes), *layers]
    SentenceTransformer(modules=parts, device="cpu").save(
        str(folder / "st"), create_model_card=False
    )
    return folder / "st"


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def assert_same_embeddings(folder, run):
    from sentence_transformers import SentenceTransformer

    inputs = {"input_ids": IDS, "attention_mask": MASK, "token_type_ids": 0 * IDS}
    with torch.no_grad():
        own = SentenceTransformer(str(folder), device="cpu").eval()
        due = own({"input_ids": IDS, "attention_mask": MASK})["sentence_embedding"]
    np.testing.assert_allclose(run(inputs), due[:, : own.truncate_dim], atol=1e-4)


def in_torch(folder):
    (source,) = rm.TransformersProvider().load(folder).values()
    return lambda inputs: source.run([inputs[name].numpy() for name in source.call.names])[1]


def test_every_pooling_and_layer_in_an_export(tmp_path):
    from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm, Normalize

    layers = Dense(96, 96, use_residual=True), LayerNorm(96), Dense(96, 9, False, torch.nn.GELU())
    folder = checkpoint(tmp_path, modes=MODES, layers=[*layers, Normalize()])
    edit(folder / "config_sentence_transformers.json", lambda old: old | {"truncate_dim": 7})
    (result,) = rm.export(folder, to="onnx", output=tmp_path / "out")
    assert result.verification.status == "verified"
    assert [t.name for t in result.signature.outputs] == ["last_hidden_state", "sentence_embedding"]
    session = onnxruntime.InferenceSession(result.path)
    assert_same_embeddings(
        folder, lambda inputs: session.run(None, {n: t.numpy() for n, t in inputs.items()})[1]
    )


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("BertForMaskedLM", CONFIGS["BertModel"]),
        ("LlamaForCausalLM", {}),
        ("T5ForConditionalGeneration", {}),
    ],
)
def test_the_bare_model_is_pooled_whatever_class_its_config_names(tmp_path, architecture, changes):
    folder = checkpoint(tmp_path, architecture, "lasttoken", **changes)
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tmp_path / "base" / name, folder)
    assert_same_embeddings(folder, in_torch(folder))


def test_an_old_checkpoint_has_flags_and_its_transformer_in_a_folder(tmp_path):
    old = tmp_path / "old"
    shutil.copytree(checkpoint(tmp_path), old / "0_Transformer")
    for name in ("1_Pooling", "modules.json"):
        shutil.move(old / "0_Transformer" / name, old)
    edit(old / "modules.json", lambda listed: [listed[0] | {"path": "0_Transformer"}, listed[1]])
    flags = dict.fromkeys(("pooling_mode_mean_tokens", "pooling_mode_cls_token"), True)
    edit(old / "1_Pooling/config.json", lambda _: {"word_embedding_dimension": 16, **flags})
    assert_same_embeddings(old, in_torch(old))


@pytest.mark.parametrize(
    ("file", "change", "told"),
    [
        ("modules.json", lambda old: [*old, {"type": "own.Dense", "path": ""}], "`own.Dense`"),
        ("modules.json", lambda old: [old[0], old[1] | {"path": "../base"}], "outside it"),
        ("modules.json", lambda old: [old[0], old[1] | {"path": "gone"}], "is missing"),
        ("modules.json", lambda old: {}, "no list"),
        ("1_Pooling/config.json", lambda old: old | {"pooling_mode": "median"}, "`median`"),
        ("1_Pooling/config.json", lambda old: old | {"include_prompt": False}, "include_prompt"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(tmp_path, file, change, told):
    edit(checkpoint(tmp_path) / file, change)
    with pytest.raises(rm.RemodelerError, match=told):
        in_torch(tmp_path / "st")


def test_minilm_gives_what_encode_gives(tmp_path):
    from sentence_transformers import SentenceTransformer

    (result,) = rm.export(f"hf:{NAME}", to="onnx", output=tmp_path)
    assert result.verification.status == "verified"
    own, texts = SentenceTransformer(NAME), ["One file states the boundary of a model.", "Hi"]
    inputs = dict(own.tokenizer(texts, padding=True, return_tensors="np"))
    (got,) = onnxruntime.InferenceSession(result.path).run(["sentence_embedding"], inputs)
    np.testing.assert_allclose(got, own.encode(texts), atol=1e-5)
