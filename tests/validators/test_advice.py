"""What a finding offers is whole, and passes."""

import pytest

import remodeler as rm
from remodeler.model.registry import InputRules, SubnetRules
from remodeler.targets.table import FORMATS
from tests.support import signature


@pytest.mark.parametrize(
    ("text", "block"),
    [("net: {zzz: 1}", SubnetRules), ("net: {inputs: {x: {zzz: 1}}}", InputRules)],
)
def test_every_key_is_listed(text, block):
    (found,) = rm.check(text)
    assert found.help.split("`")[1::2] == list(block.model_fields)


def test_every_target_is_listed():
    with pytest.raises(rm.RemodelerError) as raised:
        rm.check("net: {}", target="zzz")
    assert {*raised.value.args[0].split("`")[1::2]} > {*FORMATS}


def test_the_states_to_keep_are_all_named():
    inputs, outputs = (
        ", ".join(f"state_{i}{end}: [{i + 2}]" for i in range(12)) for end in ("", "_next")
    )
    model = [signature(inputs, f"y: [1], {outputs}")]
    (found,) = rm.check("net: {outputs_keep: [y]}", model)
    kept = ["y", *found.help.split("`")[1::2]]
    assert rm.check({"net": {"outputs_keep": kept}}, model) == []


@pytest.mark.parametrize(
    "block",
    [
        "inputs: {x: {collapse_dims: [@]}}",
        "inputs: {x: {eval_symbols: {@: 224}}}",
        "inputs: {n: {bind_scalar_to_dim_size: @}}",
        "eval_symbols: {@: 224}",
        "variants: {short: {inputs: {x: {eval_symbols: {@: 4}}}}}",
    ],
)
@pytest.mark.parametrize("index", ["1", "-2"])
def test_an_axis_index_is_told_its_symbol(block, index):
    model, text = [signature("x: [B, T, 3], n:int64: []")], f"net: {{{block}}}"
    (found,) = rm.check(text.replace("@", index), model)
    word = found.help.split("`")[1]
    assert word in ("T", "x.T")
    assert rm.check(text.replace("@", word), model) == []


def test_a_fixed_axis_is_told_no_symbol():
    (found,) = rm.check("net: {inputs: {x: {collapse_dims: [0]}}}", [signature("x: [1, T]")])
    assert "axis 0 has no symbol" in found.help
