"""`--precision`: the file is small, and near the model on inputs that the export never saw."""

import numpy as np
import pytest
import torch
from torch import nn

import remodeler as rm
from corpus import phone_apps as apps
from tests.modules import Lambda
from tests.phones import each_target
from tests.support import cli

pytestmark = pytest.mark.phones

FACTORY = """
import torch, remodeler as rm
from torch import nn

class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(256, 128)
        self.first, self.last = nn.Linear(128, 256), nn.Linear(256, 128)

    def forward(self, x):
        return self.last(self.first(self.table(x)).relu())

def build():
    torch.manual_seed(0)
    return rm.Subnet(Words().eval(), (torch.arange(6),), axes={}, outputs=["y"])
"""


def saved(folder, draw):
    random = np.random.default_rng(0)
    for i in range(16):
        np.savez(folder / f"{i}.npz", x=draw(random))
    return str(folder / "*.npz")


def least_cosine(path, module, x):
    (got,) = apps.call(apps.load(path), path, ["y"], x=x)
    assert got.dtype == np.float32
    return torch.cosine_similarity(torch.tensor(got), module(torch.tensor(x)), -1).min()


@each_target
@pytest.mark.parametrize(
    ("precision", "size", "cosine"),
    [("float16", 0.55, 0.9999), ("int8", 0.32, 0.999), ("int4", 0.2, 0.95)],
)
def test_a_table_and_matrices(to, precision, size, cosine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words.py").write_text(FACTORY)
    exec(FACTORY, space := {})
    model, data = space["build"](), saved(tmp_path, lambda random: random.integers(0, 256, 6))
    (result,) = rm.export(model, to=to, output=tmp_path / "out", precision=precision, data=data)
    assert (result.verification.status, result.verification.measurement.wider) == ("measured", {})
    assert result.path.stat().st_size < size * 4 * sum(p.numel() for p in model.module.parameters())
    assert least_cosine(result.path, model.module, np.arange(200, 206)) > cosine
    assert sum("XNNPACK takes" in note for note in result.notes) == 1
    judged = cli("verify", result.path, "--against", "words.py:build", "--data", data)
    assert (judged.exit_code, f"measured in {precision}" in judged.stdout) == (0, True)


@each_target
def test_a_cnn_in_static_int8(to, tmp_path):
    torch.manual_seed(0)
    stem = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())

    def net(m, x):
        x = m.stem(x)
        return m.head((x + m.conv(x)).relu().mean((2, 3)))

    module = Lambda(net, stem=stem, conv=nn.Conv2d(64, 64, 3, padding=1), head=nn.Linear(64, 32))
    before = {name: value.clone() for name, value in module.state_dict().items()}

    def draw(random):
        return random.normal(size=(1, 3, 8, 8)).astype(np.float32)

    model = rm.Subnet(module, (torch.randn(1, 3, 8, 8),), axes={}, outputs=["y"])
    (result,) = rm.export(
        model, to=to, output=tmp_path / "out", precision="int8", data=saved(tmp_path, draw)
    )
    found = result.verification.measurement
    assert (found.quantization, found.wider) == ("static", {})
    assert found.size < 0.35 * found.float32_size
    assert least_cosine(result.path, module, draw(np.random.default_rng(9))) > 0.99
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


@each_target
def test_the_costly_layer_is_kept_wider_and_named(to, tmp_path):
    torch.manual_seed(0)
    module = Lambda(
        lambda m, x: m.last(m.wild(x).tanh()), wild=nn.Linear(64, 64), last=nn.Linear(64, 64)
    )
    module.wild.weight.data[:, 0] = 300  # which takes the whole of each row's scale

    def draw(random):
        return (random.normal(size=(2, 64)) * (np.arange(64) > 0)).astype(np.float32)

    model = rm.Subnet(
        module, (torch.tensor(draw(np.random.default_rng(1))),), axes={}, outputs=["y"]
    )
    (result,) = rm.export(
        model, to=to, output=tmp_path / "out", precision="int8", data=saved(tmp_path, draw)
    )
    (name,) = result.verification.measurement.wider
    assert name.startswith("wild")
    assert least_cosine(result.path, module, draw(np.random.default_rng(9))) > 0.99
