"""Patterns and the keys that transform tensors. Each registry gets exactly what its marks name."""

import re
from textwrap import dedent, indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

import remodeler as rm
from remodeler.model.patterns import matches
from tests.support import marked, plan, shapes, signature

MODEL = [
    signature(
        "image: [BATCH, 3, H, W], square: [BATCH, 3, 3], ids:int64: [BATCH, T], "
        "half:float16: [BATCH], k_0: [BATCH, P], k_1: [BATCH, P], 'a*': [1], sum: [T + P]",
        "y: [BATCH, T, 300], loose: [null, 4], v_0: [BATCH, P + T], v_1: [BATCH, P + T]",
        symbols={"P": {"min": 0}},
    )
]
CASES = {
    "a pattern's fault is told once": """
        inputs:
          k_*: {collapse_dims: [H]}  #~ unknown-symbol""",
    "at the key that brings it": """
        inputs:
          k_*:
            layout: n  #~ invalid-layout
          k_0:
            layout: nn  #~ invalid-layout""",
    "a pattern that matches nothing explains an axis": """
        inputs:
          kk_*: {collapse_dims: [BATCH]}  #~ unknown-input
        outputs:
          y: {collapse_dims: [0], layout: ntc -> tc}""",
    "so does one that cannot be read": """
        inputs:
          k_*: {collapse_dims: BATCH}  #~ invalid-value
        outputs:
          y: {layout: ntc -> tc}""",
    "and a misspelt collapse of the subnet": """
        collapse_dims: [BACTH]  #~ unknown-symbol
        inputs:
          image: {layout: nchw -> hwc}""",
    "a tensor's own name is no pattern": """
        inputs:
          a*: {rename: b*c*}""",
    "a pattern may cover tensors that leave": """
        inputs_order: [k_*]
        inputs:
          k_*: {dtype: float16}
          k_1: {constant: 0}
        outputs:
          v_*: {select: {1: "P:"}}
        outputs_keep: [v_0]""",
    "a name may not": """
        inputs_order: [k_1]  #~ no-effect
        inputs:
          k_1:
            constant: 0
            normalize: {std: 2}  #~ no-effect""",
    "lists keep their places": """
        outputs_keep:
          - v_*
          - yy  #~ unknown-output
          - w_*  #~ unknown-output
        inputs_order:
          - k_*
          - ids
          - ids  #~ duplicate-entry""",
    "a rename must give a name": """
        inputs:
          ids*: {rename: "*"}  #~ invalid-rename""",
    "a batch of 3 is no channel": """
        eval_symbols: {BATCH: 3}
        inputs:
          image: {color: rgb -> bgr}""",
    "but a height of 3 may be": """
        eval_symbols: {H: 3}
        inputs:
          image: {color: rgb -> bgr}  #~ channel-axis
          square: {layout: nic, normalize: {mean: [1, 2, 3]}}""",
    "the c of a layout is the channel": """
        inputs:
          image: {layout: nhwc, color: rgb}  #~ channel-axis
          square: {layout: nic, normalize: {mean: [1, 2, 3], std: [1, 2]}}  #~ channel-axis""",
    "a scaling must fit the model's type": """
        inputs:
          half: {normalize: {std: 1e-6}}  #~ invalid-normalize""",
    "an index must always exist": """
        outputs:
          y: {select: {1: 1}}  #~ invalid-selection
          v_0: {select: {1: P}}
          v_1: {select: {1: T}}  #~ invalid-selection
          loose: {select: {0: 7}}""",
    "which a range or an enumeration can show": """
        enumerated_sizes: [{T: 4}, {T: 8}]
        outputs:
          y: {select: {1: 3}}""",
    "a bound's symbol must exist": """
        outputs:
          y: {select: {1: "PAST:"}}  #~ unknown-symbol""",
    "an axis is selected from once": """
        outputs:
          y: {select: {2: 0, -1: 1}}  #~ duplicate-entry""",
    "a slice of one can be collapsed": """
        outputs:
          y: {select: {1: "-1:"}, collapse_dims: [1]}
          v_0: {select: {1: -1}, collapse_dims: [1]}  #~ axis-not-one""",
    "an unknown size is not taken for 1": """
        outputs:
          loose: {layout: nc -> c}  #~ invalid-layout""",
    "indices must fit their type": """
        outputs:
          y: {postprocess: argmax, dtype: uint8}  #~ invalid-cast
          v_0: {postprocess: argmax, dtype: int16}  #~ invalid-cast
          v_1: {postprocess: argmax, dtype: int32}""",
    "also on an axis of unknown size": """
        outputs:
          loose: {postprocess: {argmax: 0}, dtype: uint8}  #~ invalid-cast""",
    "which a slice may bound": """
        outputs:
          loose: {select: {0: ":256"}, postprocess: {argmax: 0}, dtype: uint8}""",
    "as they do up to a maximum": """
        symbols: {T: {max: 256}}
        outputs:
          y: {postprocess: {argmax: 1}, dtype: uint8}""",
}


def text_of(block):
    return "net:" + indent(dedent(block), "  ")


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    text = text_of(CASES[name])
    assert [(found.line, found.code) for found in rm.check(text, MODEL)] == marked(text)


def test_with_no_lock_a_pattern_is_not_checked():
    text = "net: {inputs: {x: [B], k_*: {collapse_dims: [N], rename: k}}, symbols: {P: {max: 4}}}"
    assert rm.check(text) == []


@pytest.mark.parametrize("text", ["net: {inputs: {*: {}}}", "net: {outputs_keep: [*_key]}"])
def test_a_leading_star_is_told_to_be_quoted(text):
    (found,) = rm.check(text)
    assert "quote it" in found.help


def final(block):
    return rm.remodel_signatures(MODEL, rm.Stage.FINAL, plan(text_of(block)))[0]


def test_a_later_pattern_and_then_a_name_override_key_by_key():
    inputs = final("""
        inputs:
          k_1: {collapse_dims: []}
          k_*: {collapse_dims: [BATCH], rename: early_*}
          "*_*": {rename: "*.*"}""").inputs
    assert shapes(inputs[4:6]) == {"k.0": ["P"], "k.1": [1, "P"]}


def test_a_name_in_a_list_keeps_its_place_from_a_pattern():
    outputs = final('\noutputs_keep: [v_*, "*", y]').outputs
    assert [tensor.name for tensor in outputs] == ["v_0", "v_1", "loose", "y"]


def test_metadata_is_the_text_as_typed():
    typed = {"a": "010", "b": "1.10", "c": "null", "d": "No", "1e3": "2001-01-01"}
    entries = "".join(f"\n  {key}: {value}" for key, value in typed.items())
    found = final(f"\nmetadata:{entries}\n  absent:\n  empty: ''\n  long: {'x' * 5000}").metadata
    assert found == typed | {"empty": "", "long": "x" * 5000}


@given(
    st.text("ab*.", max_size=5).flatmap(lambda text: st.permutations(text + "*")),
    st.text("ab.\n", max_size=8),
)
def test_a_star_matches_as_little_as_it_can(letters, name):
    pattern = "".join(letters)
    due = re.fullmatch(re.escape(pattern).replace(r"\*", "(.*?)"), name, re.DOTALL)
    assert matches(pattern, [name]) == ({name: list(due.groups())} if due else {})
