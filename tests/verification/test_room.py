"""A large source waits on disk while its artifact runs. Here every source counts as large."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import remodeler as rm
from remodeler.backends.onnx import from_torch
from remodeler.providers.spill import Spill
from remodeler.verification import room


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = (nn.Linear(256, 256) for _ in range(3))
        self.second.weight = self.first.weight
        self.row = self.third.weight.detach()[0]  # a view, which must stay one

    def forward(self, x):
        return self.third(self.second(self.first(x))) + self.row


def is_in_a_file(tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(each, 16) for each in line.split()[0].split("-"))
        if start <= tensor.data_ptr() < end:
            return line.endswith("(deleted)")
    raise AssertionError("it is nowhere")


@pytest.fixture
def seen(monkeypatch):
    """The module, and whether its first weight lay in a file each time a runtime was loaded."""
    module, places, load = Tied().eval(), [], from_torch.load
    monkeypatch.setattr(room, "LARGE", 0)
    monkeypatch.setattr(
        from_torch, "load", lambda *a: places.append(is_in_a_file(module.first.weight)) or load(*a)
    )
    return module, places


def export(module, folder):
    subnet = rm.Subnet(module, torch.randn(80, 256), {"x": {0: "ROWS"}})
    return rm.export(subnet, to="onnx", output=folder, opset=17, samples=True)[0]


def test_the_module_is_as_before_and_the_export_is_right(seen, tmp_path):
    (module, places), x = seen, torch.randn(3, 256)
    weight, before = module.first.weight, module(x).detach()
    result = export(module, tmp_path)
    assert places and all(places) and not is_in_a_file(weight)
    assert module.first.weight is module.second.weight is weight and weight.requires_grad
    assert module.row.data_ptr() == module.third.weight.data_ptr()
    assert torch.equal(module(x), before) and result.verification.status == "verified"
    (got,) = onnxruntime.InferenceSession(result.path).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(got, before, atol=1e-5)
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.routes
def test_a_wrong_export_is_still_refused(seen, tmp_path):
    module, places = seen
    module.register_forward_hook(lambda _, __, y: y + torch.onnx.is_in_onnx_export())
    with pytest.raises(rm.VerificationError, match="differs"):
        export(module, tmp_path)
    assert all(places) and not is_in_a_file(module.first.weight)


@pytest.mark.routes
def test_with_a_full_disk_they_stay_in_memory(seen, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Spill, "copies", fail)
    assert export(seen[0], tmp_path).verification.status == "verified"
    assert seen[1] and not any(seen[1])
