"""What a registry may not do to a bundle, which `check` tells with no model."""

import pytest
import torch

import remodeler as rm
from remodeler.model.signature import DecoderCache
from remodeler.model.sizes import SymbolRange
from tests.support import marked, signature

DECODER = signature(
    "input_ids:int64: [BATCH, SEQ], attention_mask:int64: [BATCH, PAST + SEQ], "
    "past_0_key: [BATCH, 2, PAST, 4], past_0_value: [BATCH, 2, PAST, 4]",
    "logits: [BATCH, SEQ, 9], hidden: [BATCH, SEQ, 8], "
    "present_0_key: [BATCH, 2, PAST + SEQ, 4], present_0_value: [BATCH, 2, PAST + SEQ, 4]",
).model_copy(
    update={
        "cache": DecoderCache(length="PAST", positions="mask"),
        "symbols": {"PAST": SymbolRange(min=0)},
    }
)


@pytest.mark.parametrize(
    "block",
    [
        "symbols: {SEQ: {max: 64}}",
        "renamed_symbols: {B: [BATCH]}",
        "outputs_keep: [logits, present_*]",
        "inputs: {attention_mask: {constant: 1, eval_symbols: {BATCH: 1}}}",
        "inputs: {attention_mask: {constant: 1}}  #~ unfit-for-bundle",
        "inputs: {input_ids: {rename: tokens}}  #~ unfit-for-bundle",
        "inputs: {past_*: {dtype: float16}}  #~ unfit-for-bundle",
        "outputs: {logits: {postprocess: argmax}}  #~ unfit-for-bundle",
        "outputs_keep: [logits]  #~ unfit-for-bundle",
        "eval_symbols: {SEQ: 1}  #~ unfit-for-bundle",
        "symbols: {PAST: {min: 1}}  #~ unfit-for-bundle",
        "variants: {a: {}}  #~ unfit-for-bundle",
    ],
)
def test_rules(block):
    text = f"net:\n  {block}\n"
    assert not any(each.is_error for each in rm.check(text, [DECODER], target="onnx"))
    found = rm.check(text, [DECODER], target="onnx", bundle="transformers.js")
    assert [(each.line, each.code) for each in found if each.is_error] == marked(text)


def test_a_module_of_ones_own_is_refused(tmp_path):
    model = torch.nn.Linear(2, 2), torch.ones(1, 2)
    with pytest.raises(rm.RemodelerError, match="of a Hugging Face model"):
        rm.export(model, to="onnx", output=tmp_path, bundle="transformers.js")
