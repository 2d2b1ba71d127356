import json

import numpy as np
import onnxruntime
import pytest
import torch

import remodeler as rm
from remodeler.testing import check_provider
from tests.providers.transformers.small import build, saved
from tests.support import cli

pytestmark = pytest.mark.models
TOKENS = "int64 [BATCH, SEQ]"


def boundary(model):
    return {
        signature.name: {t.name: str(t) for t in (*signature.inputs, *signature.outputs)}
        | {name: str(sizes) for name, sizes in signature.symbols.items()}
        for signature in rm.TransformersProvider().discover_signatures(model)
    }


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        (
            "RobertaForSequenceClassification",
            dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), TOKENS)
            | {"logits": "float32 [BATCH, 2]", "SEQ": "1 to 38"},
        ),
        (
            "ViTForImageClassification",
            {"pixel_values": "float32 [BATCH, 3, 32, 32]", "logits": "float32 [BATCH, 2]"},
        ),
        (
            "ConvNextModel",
            {
                "pixel_values": "float32 [BATCH, 3, HEIGHT, WIDTH]",
                "last_hidden_state": "float32 [BATCH, 8, HEIGHT//8, WIDTH//8]",
                "pooler_output": "float32 [BATCH, 8]",
                **dict.fromkeys(("HEIGHT", "WIDTH"), "8 or more"),
            },
        ),
        (
            "HubertForCTC",
            {
                "input_values": "float32 [BATCH, SAMPLES]",
                "attention_mask": "int64 [BATCH, SAMPLES]",
                "logits": "float32 [BATCH, (SAMPLES + 35)//40 - 1, 96]",
                "SAMPLES": "45 or more",
            },
        ),
    ],
)
def test_the_boundary_of_a_model_with_no_cache(tmp_path, architecture, expected):
    assert boundary(saved(architecture, tmp_path)) == {"model": expected}


@pytest.mark.parametrize("architecture", ["MistralForCausalLM", "MixtralForCausalLM"])
def test_a_left_padded_batch_generates_as_in_transformers(tmp_path, architecture):
    model = build(architecture, initializer_range=0.5, eos_token_id=None)
    model.save_pretrained(tmp_path / "model")
    (result,) = rm.export(tmp_path / "model", to="onnx", output=tmp_path / "out")
    assert result.verification.doubts == ()
    assert {"BATCH": 1, "SEQ": 1, "PAST": 39} in result.verification.sizes
    assert str(result.signature.outputs[1]) == "float32 [BATCH, 1, PAST + SEQ, 8]"

    ids, mask = np.array([[0, 0, 9, 20], [7, 30, 11, 50]]), np.array([[0, 0, 1, 1], [1, 1, 1, 1]])
    expected = model.generate(
        torch.tensor(ids), attention_mask=torch.tensor(mask), max_new_tokens=10, pad_token_id=0
    )
    session = onnxruntime.InferenceSession(result.path)
    past = {each.name: np.zeros((2, 1, 0, 8), np.float32) for each in session.get_inputs()[2:]}
    for due in expected[:, 4:].T.tolist():
        logits, *present = session.run(None, {"input_ids": ids, "attention_mask": mask, **past})
        ids, past = logits[:, -1:].argmax(-1), dict(zip(past, present, strict=True))
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
        assert ids[:, 0].tolist() == due
    assert len(set(expected[0, 4:].tolist())) > 3


def test_a_text_encoder_decoder_exports_as_two_subnets_each_with_its_own_weights(tmp_path):
    model = saved("BartForConditionalGeneration", tmp_path / "model")
    encoder, decoder = rm.export(f"hf:{model}", to="onnx", output=tmp_path / "out")
    assert {t.name: str(t) for t in encoder.signature.outputs} == {
        "last_hidden_state": "float32 [BATCH, SEQ, 16]",
        **dict.fromkeys(("cross_0_key", "cross_0_value"), "float32 [BATCH, 2, SEQ, 8]"),
    }
    assert {t.name: str(t) for t in decoder.signature.inputs} == {
        "input_ids": TOKENS,
        **dict.fromkeys(("cross_0_key", "cross_0_value"), "float32 [BATCH, 2, SOURCE, 8]"),
        "encoder_attention_mask": "int64 [BATCH, SOURCE]",
        **dict.fromkeys(("past_0_key", "past_0_value"), "float32 [BATCH, 2, PAST, 8]"),
    }
    assert decoder.signature.extensions == ("tract_assert PAST+SEQ<=40",)
    own = build("BartForConditionalGeneration")
    layer = own.get_decoder().layers[0]
    for part, is_the_encoders in [
        (own.get_encoder().embed_positions, True),
        (layer.encoder_attn.k_proj, True),
        (layer.encoder_attn.q_proj, False),
        (layer.fc1, False),
    ]:
        stored = [each.detach().numpy().tobytes() for each in (part.weight, part.weight.T)]
        found = [any(s in each.path.read_bytes() for s in stored) for each in (encoder, decoder)]
        assert found == [is_the_encoders, not is_the_encoders]


def test_a_loaded_model_keeps_the_protocol_and_stays_as_it_was():
    model = build("SwinModel").train()  # its windows shrink for good where it meets a small image
    image = torch.randn(1, 3, 224, 224)
    check_provider(rm.TransformersProvider(), build("BertModel"), max_examples=3)
    assert boundary(model)["model"]["pooler_output"] == "float32 [BATCH, 16]"
    assert model.training
    torch.testing.assert_close(model.eval()(image)[0], build("SwinModel")(image)[0])


def test_no_output_comes_from_weights_that_the_checkpoint_lacks(tmp_path, caplog):
    build("RobertaForSequenceClassification").roberta.save_pretrained(tmp_path)
    assert "pooler_output" not in boundary(tmp_path)["model"]
    assert "`pooler_output` is left out: its checkpoint lacks `pooler.dense.bias`" in caplog.text
    edit_config(tmp_path, architectures=["RobertaForMaskedLM"])
    with pytest.raises(rm.RemodelerError, match="random results: its checkpoint lacks `lm_head"):
        boundary(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "changes", "reason"),
    [
        ("BertModel", {"quantization_config": {"quant_method": "gptq"}}, "it is quantized"),
        ("BertModel", {"model_type": "novel"}, "has no model type `novel`"),
        ("BertModel", {"architectures": ["pipeline"]}, "has no class `pipeline`"),
    ],
)
def test_what_is_unsupported_points_to_a_factory(tmp_path, architecture, changes, reason):
    edit_config(saved(architecture, tmp_path), **changes)
    result = cli("inspect", tmp_path)
    assert result.exit_code == 2
    assert reason in result.stderr and "file.py:factory" in result.stderr


def test_a_repositorys_code_is_never_run(tmp_path):
    folder, trace = saved("BertModel", tmp_path / "model"), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(trace)!r}, 'w')\nclass Own: ...")
    code = {"AutoConfig": "own.Own", "AutoModel": "own.Own"}
    edit_config(folder, auto_map={"AutoTokenizer": ["own.Own", None]})
    edit_config(folder, attn_implementation="someone/kernel")
    assert "last_hidden_state" in boundary(folder)["model"]
    for architecture in ("BertModel", "Own"):
        edit_config(folder, auto_map=code, architectures=[architecture])
        with pytest.raises(rm.RemodelerError, match="needs code from its repository"):
            boundary(folder)
    assert not trace.exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "no file named"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "header too small"),
        (lambda folder: (folder / "config.json").write_text("{"), "not a valid JSON"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: edit_config(folder, intermediate_size=25), "another shape than its config"),
    ],
)
def test_a_damaged_checkpoint_is_named(tmp_path, damage, cause):
    damage(saved("BertModel", tmp_path))
    result = cli("inspect", f"hf:{tmp_path}")
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
