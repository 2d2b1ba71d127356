import copy
import pickle
from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch import nn

import remodeler as rm
from examples.speech.model import build
from tests.modules import Lambda, randn
from tests.support import ROOT, plan, shapes

PROVIDER = rm.TorchProvider()


@pytest.fixture(scope="module")
def speech():
    return PROVIDER.load(build())


@pytest.fixture(scope="module")
def wrapped(speech):
    registry = rm.load_axis_symbol_registry(ROOT / "examples/speech/shapes.yaml")
    return PROVIDER.apply(speech, rm.plan_from_registry(registry))


def test_it_describes_its_boundary(wrapped):
    encoder = wrapped["encoder"]
    assert (encoder.input_names, encoder.output_names) == (["mel"], ["features"])
    assert (encoder.dynamic_axes, encoder.extensions) == ({"mel": {1: "TIME"}}, [])
    assert [x.shape for x in encoder.input_example()] == [(80, 500)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("tracer", ["export", "strict export", "jit", "copy", "pickle"])
def test_a_bound_length_stays_dynamic(wrapped, tracer):
    encoder, example = wrapped["encoder"], (randn(80, 20),)
    if "export" in tracer:
        dynamic = {"mel": {1: torch.export.Dim.DYNAMIC}}
        traced = torch.export.export(
            encoder, example, dynamic_shapes=dynamic, strict="strict" in tracer
        ).module()
    elif tracer == "jit":
        traced = torch.jit.trace(encoder, example)
    else:
        traced = copy.deepcopy(encoder) if tracer == "copy" else pickle.loads(pickle.dumps(encoder))
    mel = randn(80, 333)
    expected, _ = encoder.model(mel[None], torch.tensor([333]))
    torch.testing.assert_close(traced(mel), (expected[0],))


def test_inputs_go_by_position_or_name(wrapped):
    token, h, c = wrapped["decoder"].input_example()
    torch.testing.assert_close(
        wrapped["decoder"](token, states_1=c, states_0=h), wrapped["decoder"](token, h, c)
    )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((randn(1, 80, 20),), r"`mel` of `encoder` has rank 3, but the contract is \[80, TIME\]"),
        ((randn(64, 20),), r"`mel` .* shape \[64, 20\] .* axis 0 must be 80"),
        ((randn(80, 8),), r"`mel` .* TIME must be 9 to 3000"),
        ((randn(80, 20), torch.tensor([20])), r"takes 1 input \(`mel`\), but got 2"),
        (([1.0],), r"`mel` must be a tensor, not a list"),
    ],
)
def test_a_call_outside_the_contract_says_which_input_and_why(wrapped, inputs, message):
    with pytest.raises(rm.ContractError, match=message):
        wrapped["encoder"](*inputs)


def test_an_array_is_refused_also_at_a_shape_that_was_checked_before(wrapped):
    wrapped["encoder"](randn(80, 20))
    with pytest.raises(rm.ContractError, match="`mel` must be a tensor, not a ndarray"):
        wrapped["encoder"](randn(80, 20).numpy())


def test_one_symbol_is_one_size_and_assertions_hold(speech):
    text = "joint: {extensions: [tract_assert STEPS<=FRAMES]}"
    joint = PROVIDER.apply(speech, plan(text))["joint"]
    with pytest.raises(
        rm.ContractError, match=r"`predicted` .* must be 2, as BATCH is 2 in `encoded`"
    ):
        joint(randn(2, 5, 64), randn(1, 3, 64))
    with pytest.raises(rm.ContractError, match="`tract_assert STEPS<=FRAMES` must hold"):
        joint(randn(2, 3, 64), randn(2, 5, 64))


@pytest.mark.parametrize(("size", "length"), [(20, 20), (60, 50)])
def test_a_pin_narrows_or_zero_pads_the_example(speech, size, length):
    text = f"encoder: {{inputs: {{audio: {{eval_symbols: {{TIME: {size}}}}}}}}}"
    audio, lengths = PROVIDER.apply(speech, plan(text))["encoder"].input_example()
    given = nn.functional.pad(speech["encoder"].subnet.example["audio"], (0, size - 50))
    torch.testing.assert_close(audio, given.expand(2, -1, -1))
    assert lengths.tolist() == [length] * 2


Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True)
class Cache:
    key: torch.Tensor
    steps: int


def test_an_example_by_name_reaches_its_parameters_and_any_hook_by_name():
    class Skipping(nn.Module):
        def forward(self, x, scale=1, shift=0):
            return x * scale + shift

    module, x, seen = Skipping().eval(), torch.ones(2), []
    scaled, shifted = (
        PROVIDER.apply(rm.Subnet(module, {"x": x, name: x}, {}), plan(""))["model"]
        for name in ("scale", "shift")
    )
    assert (scaled(x, 5 * x)[0].tolist(), shifted(x, 5 * x)[0].tolist()) == ([5, 5], [6, 6])
    module.register_forward_pre_hook(lambda _, args, named: seen.extend(named), with_kwargs=True)
    scaled(x, x)
    assert seen == ["x", "scale"]


def test_nested_values_keywords_and_other_arguments():
    def forward(x, /, states, cache, *, extra, scale=1.0, mode="sum", **more):
        assert (type(states), type(states[1]), mode, cache.steps) == (list, Pair, "max", 3)
        total = x + states[0] + 2 * states[1].left + extra["bias"] + more["gain"]
        return {"y": total * scale, "none": None, "cache": Cache(cache.key + states[1].right, 4)}

    x = [randn(2, 3) + i for i in range(7)]
    example = {
        "gain": x[6],
        "mode": "max",
        "x": x[0],
        "states": [x[1], Pair(x[2], x[3])],
        "cache": Cache(x[4], 3),
        "extra": {"bias": x[5], "unused": None},
        "scale": 0.5,
    }
    model = PROVIDER.apply(rm.Subnet(Lambda(forward), example, axes={}), plan(""))["model"]
    assert model.input_names == [
        "x",
        "states_0",
        "states_1_left",
        "states_1_right",
        "cache_key",
        "extra_bias",
        "gain",
    ]
    assert model.output_names == ["y", "cache_key_out", "cache_steps"]
    expected = (x[0] + x[1] + 2 * x[2] + x[5] + x[6]) / 2, x[4] + x[3], torch.tensor(4)
    torch.testing.assert_close(model(*x), expected)


def test_fills_have_the_inputs_own_dtype_and_follow_the_device():
    module = Lambda(lambda x, n, table: (x * n * table, n, table))
    example = {
        "x": randn(2, 3).half(),
        "n": torch.tensor(3, dtype=torch.int16),
        "table": randn(2, 1).double(),
    }
    text = """model:
      inputs: {n: {bind_scalar_to_dim_size: x.T}, table: {constant: [[0.1], [2]]}}"""
    model = PROVIDER.apply(rm.Subnet(module, example, {"x": {1: "T"}}), plan(text))["model"]
    _, n, table = model(randn(2, 9).half())
    assert (n.item(), n.dtype, table.tolist()) == (9, torch.int16, [[0.1], [2]])
    assert all(y.is_meta for y in model(torch.empty(2, 5, device="meta")))
    with pytest.raises(rm.ContractError, match="T must be 1 to 32767"):
        model(randn(2, 40_000))


def test_an_unknown_axis_that_is_not_one_is_never_hidden():
    subnet = rm.Subnet(Lambda(lambda x: x.nonzero()), torch.tensor([0, 1, 0]), {"x": {0: "N"}})
    model = PROVIDER.apply(subnet, plan("model: {outputs: {output: {collapse_dims: [0]}}}"))[
        "model"
    ]
    assert model(torch.tensor([0, 0, 5]))[0].tolist() == [2]
    with pytest.raises(rm.ContractError, match=r"`output` of `model` has shape \[2, 1\]"):
        model(torch.tensor([1, 1]))


def test_stages_keep_raw_names_until_the_last(speech):
    text = """encoder:
      renamed_symbols: {T: [TIME]}
      inputs:
        audio: {collapse_dims: [BATCH], rename: mel}
        length: {bind_scalar_to_dim_size: audio.T}
      outputs_keep: [features]"""
    found = [PROVIDER.discover_signatures(speech, stage, plan=plan(text))[0] for stage in rm.Stage]
    assert [shapes(each.inputs) for each in found] == [
        {"audio": ["BATCH", 80, "TIME"], "length": ["BATCH"]},
        {"audio": [80, "TIME"], "length": [1]},
        {"audio": [80, "TIME"]},
        {"mel": [80, "T"]},
    ]
    assert [len(each.outputs) for each in found] == [2, 2, 2, 1]
