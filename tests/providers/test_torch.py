import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import remodeler as rm
from examples.speech.model import build
from remodeler.testing import check_provider
from tests.modules import Lambda, randn
from tests.support import ROOT, shapes

PROVIDER = rm.TorchProvider()


def discovered(model):
    (signature,) = PROVIDER.discover_signatures(model)
    return signature


OUTPUT_DIMS = {
    "(T + 1)//2": lambda x: F.conv1d(x, torch.ones(4, 4, 3), stride=2, padding=1),
    "T//2": lambda x: F.max_pool1d(x, 2),
    "T - 6": lambda x: F.conv1d(x, torch.ones(4, 4, 7)),
    "min(T, 100)": lambda x: x[..., :100],
    "min(T, 9000)": lambda x: x[..., :9000],
    "min(T, 5)": lambda x: x[..., -5:],
    "(T + 2)//3": lambda x: x[..., ::3],
    "T + T//2": lambda x: F.interpolate(x, scale_factor=1.5),
    "8*((T + 7)//8)": lambda x: F.pad(x, (0, -x.shape[-1] % 8)),
    "4*B*T": lambda x: x.flatten(),
    "T//4 + 1": lambda x: torch.stft(x[:, 0], 8, 4, window=torch.ones(8), return_complex=True),
    "2*T": lambda x: torch.zeros(2 * int(x.shape[-1])),
    "T//3": lambda x: torch.zeros(len(x[0, 0]) // 3),
    "min(T, 70000)": lambda x: torch.zeros(min(x.shape[-1], 70000)),
    None: lambda x: x[x > 0],
}


@pytest.mark.parametrize("dim", OUTPUT_DIMS)
def test_output_dims_are_symbolic(dim):
    subnet = rm.Subnet(Lambda(OUTPUT_DIMS[dim]), randn(1, 4, 50), {"x": {0: "b", -1: "T"}})
    assert shapes(discovered(subnet).outputs)["output"][-1] == dim


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.shape[0] < 700 else x[::2],
        lambda x: x[1:] if x.shape[0] % 7 == 0 else x,
        lambda x: x[1:] if x.shape[0] == 333 else x,
        lambda x: torch.from_numpy(x.numpy()[::3]),
        lambda x: torch.zeros(len(range(0, x.shape[0], 5000))),
        lambda x: torch.zeros({777: 3}.get(x.shape[0], 5)),
        lambda x: torch.zeros(int(x.shape[0] * 0.001) + 1),
    ],
)
def test_a_formula_that_holds_only_near_the_example_is_unknown(function):
    assert discovered(rm.Subnet(Lambda(function), randn(50), {"x": {0: "T"}})).outputs[0].shape == (
        None,
    )


@pytest.mark.parametrize(
    "function",
    [lambda x: x[: min(int(x.shape[0]), 600)], lambda x: torch.from_numpy(x.numpy()[:600])],
)
def test_a_limit_that_no_trace_shows_is_not_passed_over(function):
    subnet = rm.Subnet(Lambda(function), randn(50), {"x": {0: "T"}})
    assert shapes(discovered(subnet).outputs)["output"] in ([None], ["min(T, 600)"])


def test_two_symbols_that_broadcast_give_their_maximum():
    subnet = rm.Subnet(
        Lambda(lambda a, b: a + b), (randn(2), randn(2)), {"a": {0: "A"}, "b": {0: "B"}}
    )
    assert shapes(discovered(subnet).outputs) == {"output": ["max(A, B)"]}


def test_a_module_that_cannot_be_traced_says_what_its_shapes_rest_on(caplog):
    subnet = rm.Subnet(Lambda(lambda x: torch.tensor(x.numpy())), randn(5, 3), {"x": {0: "T"}})
    assert shapes(discovered(subnet).outputs) == {"output": ["T", 3]}
    assert "runs alone, since torch.export cannot trace it" in caplog.text


def test_axes_are_found_from_an_example_with_batch_one():
    models = {name: (subnet.module, subnet.example) for name, subnet in build().items()}
    encoder, decoder, _ = PROVIDER.discover_signatures(models)
    assert shapes(encoder.inputs) == {
        "audio": ["AUDIO__BATCH", 80, "AUDIO__DIM2"],
        "length": ["AUDIO__BATCH"],
    }
    assert shapes(decoder.outputs) == {
        "output_0": ["TOKENS__BATCH", "TOKENS__DIM1", 64],
        "output_1_0": [2, "TOKENS__BATCH", 64],
        "output_1_1": [2, "TOKENS__BATCH", 64],
    }


def test_an_axis_that_a_trace_freezes_is_still_found():
    module = Lambda(lambda m, x: m.linear(x).view(len(x), -1), linear=nn.Linear(3, 2))
    assert shapes(discovered((module, randn(4, 5, 3))).inputs) == {"x": ["X__BATCH", "X__DIM1", 3]}


def test_the_meta_device_gives_the_same_lock():
    with torch.device("meta"):
        model = build()
    assert PROVIDER.discover_signatures(model) == rm.load_signatures(
        ROOT / "examples/speech/shapes.lock.json"
    )


def test_a_model_too_large_for_memory_is_discovered():
    huge = nn.Sequential(
        nn.Embedding(10**7, 10**5, device="meta"), nn.Linear(10**5, 10**6, device="meta")
    )
    signature = discovered(
        rm.Subnet(huge, torch.tensor([[1, 2, 3]]), {"input": {0: "BATCH", 1: "T"}})
    )
    assert shapes(signature.outputs) == {"output": ["BATCH", "T", 10**6]}


class Halves(nn.Module):
    def forward(self, x, pair, *, bias):
        return {"sum": x[:, ::2] + pair[0] + bias, "second": pair[1]}


def test_a_pt2_file_brings_its_axes_and_ranges(tmp_path):
    batch, half = torch.export.Dim("b", max=16), torch.export.Dim("h", min=4, max=64)
    program = torch.export.export(
        Halves(),
        (randn(2, 10), (randn(2, 5), randn(3))),
        {"bias": randn(1)},
        dynamic_shapes={
            "x": {0: batch, 1: 2 * half},
            "pair": ({0: batch, 1: half}, None),
            "bias": None,
        },
    )
    torch.export.save(program, tmp_path / "m.pt2")
    signature = discovered(tmp_path / "m.pt2")
    assert shapes(signature.inputs) == {
        "x": ["X__BATCH", "2*X__DIM1"],
        "pair_0": ["X__BATCH", "X__DIM1"],
        "pair_1": [3],
        "bias": [1],
    }
    assert shapes(signature.outputs) == {"sum": ["X__BATCH", "X__DIM1"], "second": [3]}
    assert {name: str(sizes) for name, sizes in signature.symbols.items()} == {
        "X__BATCH": "1 to 16",
        "X__DIM1": "4 to 64",
    }
    (result,) = rm.export(tmp_path / "m.pt2", to="onnx", output=tmp_path)
    assert {sizes["X__DIM1"] for sizes in result.verification.sizes} >= {4, 5, 64}


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.seen = nn.BatchNorm1d(3), nn.Dropout().eval(), {}
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        self.seen["rank"] = self.rank = x.ndim
        return self.drop(self.norm(x.add_(1)))


def test_the_module_and_its_example_are_left_as_they_were(tmp_path):
    module, example = Stateful(), randn(2, 3)
    before, random = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    rm.export(rm.Subnet(module, example, {"x": {0: "BATCH"}}), to="onnx", output=tmp_path)
    torch.testing.assert_close(module.state_dict(), before)
    assert [each.training for each in module.modules()] == [True, True, False]
    assert (module.seen, hasattr(module, "rank")) == ({}, False)
    assert example.equal(randn(2, 3)) and torch.get_rng_state().equal(random)


ADD = Lambda(lambda x, y: x + y)
PAIR = {"x": randn(2, 3), "y": randn(1, 3)}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rm.Subnet(ADD, {"x": randn(2), "z": randn(2)}), "does not fit .* parameters are `x`, `y`"),
        (rm.Subnet(ADD, {"x": randn(2), "y": randn(3)}), "fails on its own example"),
        (rm.Subnet(ADD, PAIR, {"X": {0: "B"}}), "`X`, which is no input: did you mean `x`"),
        (rm.Subnet(ADD, PAIR, {"x": {2: "B"}}), r"axis 2 of `x`, whose example has shape \[2, 3\]"),
        (rm.Subnet(ADD, PAIR, {"x": {0: "B"}, "y": {0: "B"}}), "does not agree with `axes`"),
        (rm.Subnet(ADD, PAIR, {"x": {0: "batch size"}}), "is no dim"),
        (rm.Subnet(ADD, PAIR, {}, ["a", "b"]), "has 2 names, but the module returns 1"),
        (rm.Subnet(Lambda(lambda x: (x, object())), randn(2)), "`output_1` is a object"),
        (
            rm.Subnet(ADD, PAIR, {"x": {0: "B"}}, make_inputs=lambda _: PAIR | {"x": randn(9)}),
            "`make_inputs` .* gave `x`",
        ),
        ({"a.b": rm.Subnet(ADD, PAIR)}, "cannot name a subnet"),
        (ADD, "needs an example"),
        ({1: rm.Subnet(ADD, PAIR)}, "name is a string, and 1 is none"),
        ((nn.ReLU, randn(2)), "an instance of `nn.Module`"),
        (rm.Subnet(ADD, PAIR, {0: "B"}), "a dict by input name, such as {'x': {0: 'BATCH'}}"),
        (rm.Subnet(ADD, PAIR, {"x": {0: torch.export.Dim("b")}}), "takes names, .* not a Dim"),
        ((ADD, (randn(2), randn(2).to_sparse())), "input `y` is a sparse tensor"),
        ((Lambda(lambda x: x.to_sparse()), randn(2)), "output `output` is a sparse tensor"),
    ],
)
def test_a_mistake_in_a_subnet_is_named(model, message):
    with pytest.raises(rm.RemodelerError, match=message):
        PROVIDER.discover_signatures(model)


def test_the_provider_keeps_the_protocol():
    check_provider(PROVIDER, {"decoder": build()["decoder"]})


def test_a_state_keeps_its_symbols_and_a_broadcast_against_several_inputs_shows():
    def step(m, frames, x, states):
        y, states = m.lstm(x, states)
        return frames + y, *states

    example = (randn(1, 2, 4), randn(3, 2, 5), (randn(1, 2, 4), randn(1, 2, 4)))
    axes = {"frames": {1: "F"}, "x": {1: "X"}, "states_0": {1: "H"}, "states_1": {1: "C"}}
    module = Lambda(step, lstm=nn.LSTM(5, 4))
    assert shapes(discovered(rm.Subnet(module, example, axes, ["y", "h", "c"])).outputs) == {
        "y": [3, "max(F, X)", 4],
        "h": [1, "H", 4],
        "c": [1, "C", 4],
    }
