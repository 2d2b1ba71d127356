"""The usual decoder families, with caches. The saved program's numbers are transformers' own."""

import numpy as np
import pytest
import torch

import remodeler as rm
from remodeler.backends.coreml.mil.program import Program
from tests.providers.transformers.small import CONFIGS, build

pytestmark = pytest.mark.models
GROUPED = CONFIGS["LlamaForCausalLM"]
PLAIN = CONFIGS["BertModel"]
FAMILIES = {
    "LlamaForCausalLM": GROUPED,
    "GPT2LMHeadModel": PLAIN,
    "Qwen2ForCausalLM": GROUPED,
    "MistralForCausalLM": GROUPED | {"sliding_window": 4},
    "GemmaForCausalLM": GROUPED,
    "Gemma3ForCausalLM": GROUPED | {"sliding_window": 4},
    "PhiForCausalLM": PLAIN,
    "GPTNeoXForCausalLM": PLAIN,
    "OPTForCausalLM": PLAIN | {"word_embed_proj_dim": 16, "ffn_dim": 24},
}
PINNED = {"BATCH": {"values": [1]}, "SEQ": {"values": [3]}, "PAST": {"values": [5]}}
ONE_TOKEN = PINNED | {"SEQ": {"values": [1]}}
RANGED = {"BATCH": {"values": [1]}, "SEQ": {"max": 8}, "PAST": {"min": 1, "max": 16}}


@pytest.mark.parametrize(
    ("family", "symbols"),
    [
        *((family, PINNED) for family in FAMILIES),
        *((family, each) for family in list(FAMILIES)[:2] for each in (ONE_TOKEN, RANGED)),
    ],
)
def test_the_program_gives_the_models_logits(family, symbols, tmp_path):
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0)
    model = build(family, **FAMILIES[family], **tokens, initializer_range=0.3)
    model.save_pretrained(tmp_path / "model")
    rules = {"model": {"symbols": symbols}}
    (result,) = rm.export(tmp_path / "model", rules, to="coreml", output=tmp_path / "out")

    new = 1 if symbols is ONE_TOKEN else 3
    ids = torch.tensor([[0, 0, 9, 20, 7, 30, 11, 50][: 5 + new]])
    mask = (ids != 0).long()  # padded on the left
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    from transformers import DynamicCache

    with torch.no_grad():
        cache = DynamicCache()
        model(
            ids[:, :5],
            attention_mask=mask[:, :5],
            position_ids=positions[:, :5],
            past_key_values=cache,
        )
        past = [part.numpy() for layer in cache.layers for part in (layer.keys, layer.values)]
        expected = model(ids, attention_mask=mask, position_ids=positions).logits[:, 5:]
    arrays = [ids[:, 5:].int().numpy(), mask.int().numpy(), *past]
    names = [tensor.name for tensor in result.signature.inputs]
    outputs = Program.saved(result.path).predict(dict(zip(names, arrays, strict=True)))
    np.testing.assert_allclose(outputs["logits"], expected, atol=1e-3)
