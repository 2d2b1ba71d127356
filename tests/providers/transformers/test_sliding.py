"""A cache that slides, held to the model's one forward over the whole text under a sliding mask."""

import numpy as np
import onnxruntime
import pytest
import torch
import yaml

import remodeler as rm
from tests.providers.transformers.small import CONFIGS, build
from tests.support import cli

pytestmark = pytest.mark.models

WINDOW = 6
STATIC = f"""\
model:
  collapse_dims: [BATCH]
  eval_symbols: {{PAST: {WINDOW}}}
  states: {{past_*: present_*}}
  outputs:
    present_*: {{select: {{2: "SEQ:"}}}}
  variants:
    prefill: {{eval_symbols: {{SEQ: 4}}}}
    decode: {{eval_symbols: {{SEQ: 1}}}}
"""
POSITIONS = "  source: {position_ids: true}\n"
TOKENS = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0)
FAMILIES = {
    "LlamaForCausalLM": {},
    "GPT2LMHeadModel": CONFIGS["BertModel"],
    "BloomForCausalLM": {"vocab_size": 96, "hidden_size": 16, "n_layer": 2, "n_head": 2},
}


def decoder(family):
    return build(family, **FAMILIES[family], **TOKENS, initializer_range=0.3)


def export(model, text, folder):
    return rm.export(model, yaml.safe_load(text), to="onnx", output=folder)


def streamed(calls, ids, window, **context):
    """The logits of each token, and the first token that each can see. A call is (path, length)."""
    sessions = {path: onnxruntime.InferenceSession(path) for path, _ in calls}
    inputs = sessions[calls[0][0]].get_inputs()
    past = {i.name: np.zeros(i.shape, np.float32) for i in inputs if i.name.startswith("past")}
    mask, done, logits, firsts = np.zeros(window, np.int64), 0, [], []
    for path, length in calls:
        mask = np.append(mask[-window:], np.ones(length, np.int64))
        given = {
            "input_ids": ids[done : done + length],
            "attention_mask": mask,
            "position_ids": np.arange(done, done + length),
            **past,
            **context,
        }
        own, *present = sessions[path].run(None, {i.name: given[i.name] for i in inputs})
        past = dict(zip(past, present, strict=True))
        logits.append(own)
        firsts += [max(done - window, 0)] * length
        done += length
    return logits, np.array(firsts)


def sliding_mask(firsts):
    places = np.arange(len(firsts))
    is_seen = (places <= places[:, None]) & (places >= firsts[:, None])
    return torch.tensor(np.where(is_seen, 0, np.finfo(np.float32).min), dtype=torch.float32)[
        None, None
    ]


@pytest.mark.parametrize("family", ["LlamaForCausalLM", "GPT2LMHeadModel"])
@torch.no_grad()
def test_past_the_window_the_logits_are_the_models_own(family, tmp_path):
    model = decoder(family)
    prefill, decode = export(model, STATIC + POSITIONS, tmp_path)
    for result in (prefill, decode):
        assert result.verification.status == "verified"
        assert any("past a full window" in note for note in result.verification.notes)
    assert [t.name for t in decode.signature.inputs[1:4]] == [
        *("attention_mask", "position_ids", "past_0_key")
    ]
    ids = np.random.default_rng(0).integers(1, 96, 30)
    logits, firsts = streamed([(prefill.path, 4)] * 3 + [(decode.path, 1)] * 18, ids, WINDOW)
    text = torch.tensor(ids)[None]
    due = model(text, attention_mask=sliding_mask(firsts)).logits[0]
    np.testing.assert_allclose(np.concatenate(logits), due, atol=1e-4)
    assert (due - model(text).logits[0]).abs().max() > 0.1


@torch.no_grad()
def test_a_speech_decoder_gains_a_mask_with_its_positions(tmp_path):
    sizes = {"num_mel_bins": 4, "max_source_positions": 5, "max_target_positions": 40}
    config = CONFIGS["BartForConditionalGeneration"] | sizes | {"init_std": 0.3}
    del config["max_position_embeddings"]
    model = build("WhisperForConditionalGeneration", **config)
    text = STATIC.replace("model:", "decoder:")
    with pytest.raises(rm.RegistryError, match="counts positions from the cache's length"):
        export(model, text, tmp_path)
    _, _, decode = export(model, text + POSITIONS, tmp_path)
    ids, speech = np.random.default_rng(0).integers(2, 96, 20), torch.randn(1, 5, 16)
    attention = model.get_decoder().layers[0].encoder_attn
    context = {
        f"cross_0_{name}": projection(speech[0]).view(5, 2, 8).transpose(0, 1).numpy()
        for name, projection in (("key", attention.k_proj), ("value", attention.v_proj))
    }
    logits, firsts = streamed([(decode.path, 1)] * 20, ids, WINDOW, **context)
    due = model(
        decoder_input_ids=torch.tensor(ids)[None],
        decoder_attention_mask=sliding_mask(firsts),
        encoder_outputs=(speech,),
    ).logits[0]
    np.testing.assert_allclose(np.concatenate(logits), due, atol=1e-4)


def test_check_refuses_it_from_the_lock_with_the_line_that_passes(tmp_path):
    folder, registry = tmp_path / "model", tmp_path / "shapes.yaml"
    decoder("LlamaForCausalLM").save_pretrained(folder)
    assert cli("init", folder, "-o", registry).exit_code == 0
    assert f"  # {POSITIONS.strip()}" in registry.read_text()
    registry.write_text(STATIC)
    [found] = rm.check(registry)
    assert (found.code, found.line) == ("sliding-cache", 6)
    exported = cli("export", folder, "-c", registry, "--to", "onnx", "-o", tmp_path / "out")
    assert exported.exit_code == 1 and not list(tmp_path.glob("out/*"))
    registry.write_text(f"{STATIC}  {found.help.split('`')[1]}\n")
    assert [each.code for each in rm.check(registry)] == ["stale-source"]
    assert cli("lock", folder, "-c", registry).exit_code == 0
    assert rm.check(registry) == []
    assert "position_ids" in cli("inspect", folder, "-c", registry).stdout


@pytest.mark.parametrize("source", ["", POSITIONS])
def test_a_model_that_knows_only_distances_needs_no_positions(source, tmp_path):
    results = export(decoder("BloomForCausalLM"), STATIC + source, tmp_path)
    assert all("past a full window" in each.verification.notes[-2] for each in results)


def test_a_window_that_keeps_the_wrong_entries_fails(tmp_path):
    text = (STATIC + POSITIONS).replace('"SEQ:"', '":PAST"')
    with pytest.raises(rm.VerificationError, match="not the model's own under a sliding mask"):
        export(decoder("LlamaForCausalLM"), text, tmp_path)


def test_a_window_may_grow_before_it_slides(tmp_path):
    text = 'model:\n  states: {past_*: present_*}\n  outputs: {present_*: {select: {2: "-16:"}}}\n'
    with pytest.raises(rm.RegistryError, match="position_ids: true"):
        export(decoder("LlamaForCausalLM"), text, tmp_path)
    (result,) = export(decoder("LlamaForCausalLM"), text + POSITIONS, tmp_path)
    assert any("past a full window" in note for note in result.verification.notes)


def test_an_exported_file_that_counts_from_its_mask_cannot_slide_either(tmp_path):
    (plain,) = export(decoder("LlamaForCausalLM"), "model: {}", tmp_path / "plain")
    with pytest.raises(rm.VerificationError, match="counts positions from"):
        export(plain.path, STATIC, tmp_path / "static")


def test_a_model_that_takes_no_positions_is_told_to_let_its_cache_grow(tmp_path):
    model = build("BartForCausalLM", **CONFIGS["BartForConditionalGeneration"])
    with pytest.raises(rm.RegistryError, match="let its cache grow"):
        export(model, STATIC, tmp_path)
    with pytest.raises(rm.RemodelerError, match="cannot take `position_ids`"):
        export(model, STATIC + POSITIONS, tmp_path)


def test_other_edits_go_with_it():
    registry = {"model": {"source": {"position_ids": True, "add_outputs": ["model.model.norm"]}}}
    plan = rm.Plan(registry=rm.Registry(subnets=registry))
    [raw] = rm.TransformersProvider().discover_signatures(decoder("LlamaForCausalLM"), plan=plan)
    assert (raw.inputs[2].name, raw.outputs[-1].name) == ("position_ids", "model.model.norm")
    assert raw.source == plan.registry.subnets["model"].source


def test_a_position_at_which_the_model_would_rescale_fails(tmp_path):
    factors = {"short_factor": [1.0] * 4, "long_factor": [2.0] * 4}
    limit = {"original_max_position_embeddings": 20}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, **factors, **limit}
    sizes = CONFIGS["LlamaForCausalLM"] | TOKENS | limit
    model = build("Phi3ForCausalLM", **sizes, rope_parameters=rope)
    rules = yaml.safe_load(STATIC + POSITIONS)
    (result,) = rm.export(model, rules, to="onnx", output=tmp_path, subnets=["model.decode"])
    ids = np.ones(21, np.int64)
    streamed([(result.path, 1)] * 20, ids, WINDOW)
    with pytest.raises(Exception, match="out of data bounds"):
        streamed([(result.path, 1)] * 21, ids, WINDOW)
