"""Each configuration is parsed with Triton's own protobuf."""

import json
import runpy
from importlib.resources import files
from types import SimpleNamespace

import pytest
from google.protobuf import text_format

from remodeler.targets.rules.triton import DATA_TYPES
from tests.backends.profiles.shell import AWKWARD_NAMES
from tests.support import signature

# Its package imports grpcio, which the messages do not need.
model_config_pb2 = SimpleNamespace(
    **runpy.run_path(str(files("tritonclient") / "grpc/model_config_pb2.py"))
)

INPUTS = "x: [BATCH, 3, T], n:int64: [BATCH]"
BOUNDED = "symbols: {BATCH: {max: 8}}"


def parsed(result):
    assert result.exit_code == 0, result.output
    return text_format.Parse(result.stdout, model_config_pb2.ModelConfig())


def dims(config):
    return {t.name: (list(t.dims), t.HasField("reshape")) for t in (*config.input, *config.output)}


def test_a_batch_that_leads_everything_is_hidden(profile):
    result = profile("triton", [signature(INPUTS, "y: [BATCH, T//2, null]")], f"net: {{{BOUNDED}}}")
    config = parsed(result)
    assert (config.name, config.max_batch_size, result.stderr) == ("net", 8, "")
    assert dims(config) == {"x": ([3, -1], False), "n": ([1], True), "y": ([-1, -1], False)}
    assert list(config.input[1].reshape.shape) == []
    assert config.input[1].data_type == model_config_pb2.TYPE_INT64


@pytest.mark.parametrize(
    ("outputs", "rules", "why"),
    [
        ("y: [2, BATCH]", BOUNDED, "not the first axis"),
        ("y: [BATCH, BATCH]", BOUNDED, "not the first axis"),
        ("y: [BATCH], z: []", BOUNDED, "not the first axis"),
        ("y: [BATCH]", "", "has no maximum"),
        ("y: [BATCH]", "symbols: {BATCH: {min: 2, max: 8}}", "any size from 1"),
        ("y: [BATCH]", "symbols: {BATCH: {values: [1, 4]}}", "any size from 1"),
        ("y: [BATCH]", "enumerated_sizes: [{BATCH: 1, T: 8}, {BATCH: 2, T: 4}]", "other symbols"),
        ("y: [BATCH]", f"{BOUNDED}, extensions: [tract_assert BATCH*T<=99]", "other symbols"),
        ("y: [BATCH]", f"{BOUNDED}, extensions: [tract_assert BATCH%2==0]", "an assertion"),
    ],
)
def test_any_other_batch_stays_in_the_dims(profile, outputs, rules, why):
    result = profile("triton", [signature(INPUTS, outputs)], f"net: {{{rules}}}")
    config = parsed(result)
    assert config.max_batch_size == 0
    assert (dims(config)["x"], dims(config)["n"]) == (([-1, 3, -1], False), ([-1], False))
    assert why in result.stderr


def test_only_a_batch_is_batched(profile):
    frames = [signature("x: [T, 3]", "y: [T]")]
    assert parsed(profile("triton", frames, "net: {symbols: {T: {max: 8}}}")).max_batch_size == 0
    alias = "net: {renamed_symbols: {N: [BATCH]}, symbols: {N: {max: 8}}}"
    assert parsed(profile("triton", [signature(INPUTS, "y: [BATCH]")], alias)).max_batch_size == 8


def test_a_scalar_with_no_batch_has_no_reshape_since_triton_would_refuse_it(profile):
    text = "net: {inputs: {x: {collapse_dims: [BATCH]}, n: {collapse_dims: [BATCH]}}}"
    config = parsed(profile("triton", [signature(INPUTS, "y: [BATCH]")], text))
    assert dims(config) == {"x": ([3, -1], False), "n": ([1], False), "y": ([1], False)}


def test_an_empty_axis_is_refused(profile):
    result = profile("triton", [signature("x: [T]")], "net: {inputs: {x: {eval_symbols: {T: 0}}}}")
    assert result.exit_code == 1
    assert "error[unsupported-shape]" in result.stderr


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "it's", "a\n#b\x1b[0m\u2028"])
def test_any_name_survives(profile, name):
    text = json.dumps({"net": {"inputs": {"x": {"rename": name}}}})
    assert parsed(profile("triton", [signature("x: [2]")], text)).input[0].name == name


def test_the_types_are_tritons():
    assert {*DATA_TYPES.values(), "TYPE_INVALID"} == set(model_config_pb2.DataType.keys())


def test_only_states_of_a_fixed_size_become_implicit(profile):
    net = signature(
        "x: [BATCH, T], h: [BATCH, 4], past: [BATCH, P]",
        "y: [BATCH], hn: [BATCH, 4], present: [BATCH, P + T]",
        source={"state": ["h"]},
    )
    rules = "symbols: {BATCH: {max: 8}, P: {min: 0}}, states: {h: hn, past: present}"
    result = profile("triton", [net], f"net: {{source: {{state: [h]}}, {rules}}}")
    config = parsed(result)
    # Triton would start the cache at one row, and it holds only inputs to equal shapes in a batch.
    assert (config.max_batch_size, list(dims(config))) == (8, ["x", "past", "y", "present"])
    (h,) = config.sequence_batching.state
    assert (h.input_name, h.output_name, list(h.dims)) == ("h", "hn", [4])
    assert f"initial_state/{h.initial_state[0].data_file}" in result.stderr
    assert "callers pass `past`" in result.stderr


@pytest.mark.parametrize(
    "pairs",
    [
        {"state": "state_next", "state_c": "state_c_next"},
        {"h": "out 1", "c": "out 2", "next_h": "z"},
    ],
)
def test_states_that_would_cross_over_are_refused_with_a_rename_that_passes(profile, pairs):
    net = signature(*(", ".join(f"{n}: [3]" for n in side) for side in (pairs, pairs.values())))
    rules = f"net:\n  states: {json.dumps(pairs)}\n"
    refused = profile("triton", [net], rules)
    assert (refused.exit_code, "error[crossed-states]" in refused.stderr) == (1, True)
    lines = refused.stderr.split("`")[-2]
    states = parsed(profile("triton", [net], f"{rules}  {lines}")).sequence_batching.state
    by_input = sorted(states, key=lambda state: state.input_name)
    assert by_input == sorted(states, key=lambda state: state.output_name)
    assert len(states) == len(pairs)


def test_a_state_of_one_number_a_row_is_not_batched(profile):
    net = signature("n: [BATCH]", "next: [BATCH]")
    config = parsed(profile("triton", [net], f"net: {{{BOUNDED}, states: {{n: next}}}}"))
    assert (config.max_batch_size, list(config.sequence_batching.state[0].dims)) == (0, [-1])
