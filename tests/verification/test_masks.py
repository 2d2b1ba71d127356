"""Made-up masks are those that callers send: padded on the left, and with empty rows."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import remodeler as rm
from remodeler.model.budget import Budget
from remodeler.pipeline.verify_against import judge
from remodeler.providers.options import ModelOptions
from tests.modules import randn

REAL = torch.arange(6) < torch.tensor([[6], [4]])
FULL = torch.ones(2, 6, dtype=torch.bool)


def added(real, least=-torch.inf):
    return torch.zeros(real.shape).masked_fill(~real, least)


# An example, and how the model reads the real places from it.
KINDS = {
    "ones": (FULL.long(), lambda m: m != 0),
    "integers": (REAL.int(), lambda m: m != 0),
    "zeros": ((~FULL).long(), lambda m: m == 0),
    "true is real": (FULL, lambda m: m),
    "true is padding": (~FULL, lambda m: ~m),
    "all padding": (FULL, lambda m: ~m),
    "left padded": (~REAL.flip(1)[1:], lambda m: ~m),
    "floats": (FULL.float(), lambda m: m > 0.5),
    "added": (added(REAL, -1e9), lambda m: m > -1),
    "added zeros": (added(FULL), lambda m: m > -1),
    "added to heads": (added(REAL)[:, None, None], lambda m: m[:, 0, 0] > -1),
}
FAULTS = {
    "left padding": lambda real: ~real[:, :1] & real[:, -1:],
    "an empty row": lambda real: ~real.any(1, keepdim=True),
}


class Masked(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x, m):
        return self.body(x, m)


def subnet(body, mask):
    axes = {"x": {0: "BATCH", 1: "T"}, "m": {0: "BATCH", mask.ndim - 1: "T"}}
    return rm.Subnet(Masked(body).eval(), (randn(len(mask), 6, 4), mask), axes, ["y"])


def plain_export(model, path):
    names = {"input_names": ["x", "m"], "output_names": ["y"], "dynamic_axes": model.axes}
    torch.onnx.export(model.module, model.example, path, dynamo=False, **names)
    return path


def against(path, model):
    options = {"subnets": (), "inputs": {}, "loading": ModelOptions(), "tolerance": None}
    return judge(path, model, None, budget=Budget(), **options)


# One fault of each kind of mask is in the default suite.
CASES = [
    pytest.param(kind, fault, marks=() if i % len(FAULTS) == j else pytest.mark.routes)
    for i, kind in enumerate(KINDS)
    for j, fault in enumerate(FAULTS)
]


@pytest.mark.parametrize(("kind", "fault"), CASES)
def test_a_fault_that_only_such_padding_shows_is_found(export, kind, fault):
    example, read = KINDS[kind]

    def body(x, m):
        y = (x * read(m)[..., None]).sum(1) + x.sum(1)
        return y + FAULTS[fault](read(m)) if torch.onnx.is_in_onnx_export() else y

    with pytest.raises(rm.VerificationError, match=r"output `y` differs"):
        export(subnet(body, example))


def test_a_mask_gets_only_its_own_two_values(export):
    seen = set()

    def body(x, m):
        if type(m) is torch.Tensor and not m.is_meta and not torch.jit.is_tracing():
            with torch._C.DisableTorchFunction():
                seen.update(m.flatten().tolist())
        if x.isnan().all():  # a branch, so that other values are searched
            raise ValueError
        return x * m[..., None]

    export(subnet(body, REAL.long()))
    assert seen == {0, 1}


def test_nan_in_the_source_is_no_reason_to_refuse(export):
    def mean(x, m):
        y = (x * m[..., None]).sum(1) / m.sum(1, keepdim=True)
        return y.nan_to_num() if torch.onnx.is_in_onnx_export() else y

    assert export(subnet(mean, REAL.long())).verification.status == "verified"


def attention(nothing):
    """Causal. A place that has nothing to attend to gives `nothing`."""

    def body(x, m):
        places = torch.arange(x.shape[1])
        seen = m[:, None] & (places[:, None] >= places)
        y = (x @ x.transpose(1, 2)).masked_fill(~seen, -1e9).softmax(-1) @ x
        return torch.where(seen.any(-1, keepdim=True), y, nothing)

    return subnet(body, REAL)


@pytest.mark.filterwarnings("ignore")
def test_anothers_file_may_hold_other_numbers_at_padded_places_but_no_nan(tmp_path):
    found = against(plain_export(attention(1.0), tmp_path / "ones.onnx"), attention(0.0))
    assert found.status == "verified"
    assert found.notes == ("`y` has other values than the source's at padded places",)
    found = against(plain_export(attention(torch.nan), tmp_path / "nan.onnx"), attention(0.0))
    assert "with left padding in `m`" in found.fault


@pytest.mark.routes
def test_a_left_padded_encoder_gives_what_torch_does(tmp_path):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(4, 2, 16, batch_first=True)
    layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def body(x, pad):
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        return layers(x, mask=future, src_key_padding_mask=pad, is_causal=False)[:, -1]

    model = subnet(body, ~REAL)
    model.module.layers = layers
    (result,) = rm.export(model, {}, to="onnx", output=tmp_path)
    x, pad = randn(1, 5, 4), torch.tensor([[True, True, False, False, False]])
    (got,) = onnxruntime.InferenceSession(result.path).run(None, {"x": x.numpy(), "m": pad.numpy()})
    expected = model.module.eval()(x, pad).detach()  # with gradients, torch uses its plain ops
    np.testing.assert_allclose(got, expected, atol=1e-4, equal_nan=False)
