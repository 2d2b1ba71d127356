"""Small modules that hide something, and a quick way to export them."""

import types

import torch
from torch import nn

import remodeler as rm
from remodeler.backends.onnx import from_torch
from tests.support import registry


class Net(nn.Module):
    def __init__(self, body, **layers):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.mix = body, nn.Linear(6, 6)
        self.register_buffer("tail", torch.zeros(6))
        self.cache, self.calls, self.box = {}, 0, types.SimpleNamespace(last=None)
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.body(self, x)


def length(x):
    return x.shape[1]


def subnet(body, example=None, axes=("BATCH", "T"), **layers):
    if example is None:
        example = torch.rand(2, 24, 6, generator=torch.Generator().manual_seed(1)) - 0.5
    dynamic = {axis: name for axis, name in enumerate(axes) if name}
    return rm.Subnet(Net(body, **layers).eval(), example, {"x": dynamic}, ["y"])


def export(folder, model, rules="", **options):
    model = model if isinstance(model, rm.Subnet) else subnet(model)
    config = registry(f"model: {{{rules}}}")
    (result,) = rm.export(model, config, to="onnx", output=folder / "out", **options)
    return result


def torchscript_only(monkeypatch):
    """It is ten times as quick as torch.export, and freezes more."""
    routes = from_torch.torch_routes
    monkeypatch.setattr(
        from_torch,
        "torch_routes",
        lambda *args: (route for route in routes(*args) if route.name == "TorchScript"),
    )
