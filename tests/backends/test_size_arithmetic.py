"""Code that computes with sizes gives in each target what it gives in Python, at every size."""

import math

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn

import remodeler as rm
from remodeler.backends.onnx import from_torch
from remodeler.verification import verify
from tests.support import registry

SLOW = pytest.mark.routes


class Sized(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        return self.body(x, x.shape[-1])


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """Gives the artifact in its runtime. An ONNX exporter's name stands for a target."""
    listed, kept = from_torch.torch_routes, []
    load = verify._Comparison.__init__

    def spy(self, *args):
        load(self, *args)
        kept.append(self.runtime)

    def export(subnet, target, rules=""):
        monkeypatch.setattr(verify._Comparison, "__init__", spy)
        if target in ("TorchScript", "torch.export"):
            only = lambda *args: (r for r in listed(*args) if r.name == target)  # noqa: E731
            monkeypatch.setattr(from_torch, "torch_routes", only)
        to = "onnx" if target in ("TorchScript", "torch.export") else target
        (result,) = rm.export(subnet, registry(f"model: {{{rules}}}"), to=to, output=tmp_path / "o")
        assert to == "coreml" or not result.verification.doubts
        return kept[-1]

    return export


def sized(body, size=196):
    torch.manual_seed(0)
    return rm.Subnet(Sized(body).eval(), torch.randn(1, 2, size), {"x": {2: "T"}}, ["y"])


def hold(runtime, body, sizes, atol=1e-4):
    for size in sizes:
        x = torch.randn(1, 2, size, generator=torch.Generator().manual_seed(size))
        due = body(x, size)
        due = [due] if isinstance(due, torch.Tensor) else due
        for got, own in zip(runtime([x.numpy()]), due, strict=True):
            np.testing.assert_allclose(got, own, atol=atol, strict=False, err_msg=f"T={size}")


def numbers(x, T):
    wholes = [
        int(T * (1 - 0.9)),
        int(T * 0.35),
        int(T * 0.35 + 1e-9),
        int(T * 0.9999999),
        math.ceil(T / 3),
        round(T * 0.35),
        round(T / 4),
        round(T, -1),
        int(T**0.5),
        int(T ** (1 / 3)),
        max(1, math.floor(T * 0.07)),
        int(T // 1.1),
        int((T - 100) / 3),
        math.floor((T - 100) / 7),
        math.ceil(math.log2(T)),
        divmod(T, 4)[1],
    ]
    return torch.cat([x[0, 0, :1] + each for each in wholes])


def tensors(x, T):
    frames = x.index_select(2, torch.linspace(0, T - 1, 16).long())
    masked = x * (torch.arange(T) < T * 0.07) / math.sqrt(T) + torch.linspace(-1, 1, T)
    resized = F.interpolate(x, scale_factor=0.35, mode="linear")
    aligned = F.interpolate(x, scale_factor=1.15, mode="linear", align_corners=True)
    return torch.cat([x[..., : int(T * (1 - 0.9))], frames, masked, resized, aligned], 2)


def cuts(x, T):
    return x[..., : int(T * 0.35)] + int(T // 1.1)


@pytest.mark.parametrize(
    ("body", "target"),
    [
        (numbers, "TorchScript"),
        *(pytest.param(numbers, to, marks=SLOW) for to in ("torch.export", "pt2", "coreml")),
        *(
            pytest.param(tensors, to, marks=SLOW)
            for to in ("TorchScript", "torch.export", "coreml")
        ),
        *(pytest.param(cuts, to, marks=SLOW) for to in ("ir", "nnef")),
    ],
)
def test_floats_of_sizes_are_pythons(exported, target, body):
    runtime = exported(sized(body), target, "symbols: {T: {min: 32, max: 360}}")
    hold(runtime, body, range(32, 361), atol=0.3 if target == "coreml" else 1e-3)


def test_plain_arithmetic_needs_no_float64(exported, tmp_path):
    def body(x, T):
        return x[..., : math.ceil(T / 3) + int(T * 0.25)] / math.sqrt(T)

    hold(exported(sized(body), "TorchScript"), body, [1, 2, 3, 2**24 + 3])
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "o/model.onnx")).graph
    assert onnx.TensorProto.DOUBLE not in {v.type.tensor_type.elem_type for v in graph.value_info}


@SLOW
def test_core_ml_refuses_what_it_would_round_otherwise(exported):
    model = Sized(lambda x, T: x + int(x.shape[0] * (224 / T) * 49)).eval()
    subnet = rm.Subnet(model, torch.randn(2, 196), {"x": {0: "B", 1: "T"}}, ["y"])
    with pytest.raises(rm.RemodelerError, match=r"no float64 .* at test_size_arithmetic.py:\d+: "):
        exported(subnet, "coreml", "symbols: {B: {max: 8}, T: {min: 32, max: 400}}")


def pools(x, T):
    half = T // 2
    return torch.cat(
        [
            F.avg_pool1d(x, T),
            F.max_pool1d(x, x.shape[2:]),
            F.max_pool1d(x, half, half, 1, ceil_mode=True),
            F.avg_pool1d(x, half, 3, 2, ceil_mode=True),
            F.avg_pool1d(x, half, 3, 2, count_include_pad=False),
        ],
        2,
    )


def orders(x, T):
    values, places = torch.sort(x.round(), dim=2, descending=True, stable=True)
    parts = [part * (i + 1) for i, part in enumerate(x.chunk(3, 2))]
    return torch.cat([values, places, (x > 0).argsort(dim=2, stable=True), *parts], 2)


def scatters(x, T):
    index = (torch.arange(T - 1) % 3).expand(1, 2, T - 1)
    return torch.cat(
        [
            x[..., :4].scatter_reduce(2, index, x, how, include_self=own)
            for how in ("sum", "mean", "amax", "amin")
            for own in (False, True)
        ],
        2,
    )


WINDOW = torch.hann_window(12)


def signals(x, T):
    spectra = torch.stft(x[0], 16, 4, 12, WINDOW, return_complex=True) * 0.5
    whole = torch.istft(spectra, 16, 4, 12, WINDOW, length=T)
    return torch.cat([whole, torch.istft(spectra, 16, 4, 12, WINDOW + 1, normalized=True)], 1)


@pytest.mark.parametrize(
    ("body", "target"),
    [
        *((body, "TorchScript") for body in (orders, scatters)),
        pytest.param(pools, "TorchScript", marks=SLOW),
        *(pytest.param(b, "torch.export", marks=SLOW) for b in (pools, orders, scatters, signals)),
    ],
)
def test_sound_code_exports(exported, body, target):
    runtime = exported(sized(body, 24), target, "symbols: {T: {min: 9, max: 300}}")
    hold(runtime, body, range(9, 60))


class Packed(nn.Module):
    def __init__(self, **padding):
        super().__init__()
        self.layer, self.padding = nn.LSTM(4, 3, batch_first=True, bidirectional=True), padding

    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return rnn.pad_packed_sequence(self.layer(packed)[0], batch_first=True, **self.padding)[0]


def packed(**padding):
    example = torch.randn(3, 7, 4), torch.tensor([7, 5, 2])
    axes = {"x": {0: "B", 1: "T"}, "lengths": {0: "B"}}
    return rm.Subnet(Packed(**padding).eval(), example, axes, ["y"])


@pytest.mark.parametrize(
    "padding", [{}, pytest.param({"padding_value": -1.0, "total_length": 40}, marks=SLOW)]
)
def test_a_packed_sequence_is_unpacked_as_in_torch(exported, padding):
    subnet = packed(**padding)
    runtime = exported(subnet, "onnx", "symbols: {T: {max: 40}}")
    x, lengths = torch.randn(2, 9, 4), torch.tensor([3, 6])
    due = subnet.module(x, lengths).detach()
    np.testing.assert_allclose(runtime([x.numpy(), lengths.numpy()])[0], due, atol=1e-5)


@SLOW
def test_a_call_that_cannot_be_traced_is_named(exported):
    with pytest.raises(rm.RemodelerError, match=r"`LSTM` at test_size_arithmetic.py:\d+ cannot"):
        exported(packed(), "pt2")


def test_an_op_that_torchscript_cannot_convert_is_named(exported):
    with pytest.raises(rm.RemodelerError, match=r"`cummax` at test_size_arithmetic.py:\d+ cannot"):
        exported(sized(lambda x, T: x.cummax(2).values), "TorchScript")
