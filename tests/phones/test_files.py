"""Names, sizes, variants and other people's files."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import remodeler as rm
from corpus import phone_apps as apps
from corpus.phone_apps import SUFFIXES
from tests.modules import Lambda, randn
from tests.phones import each_target
from tests.support import cli, signature

pytestmark = pytest.mark.phones

FACTORY = """
import torch, remodeler as rm

class Net(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, b, a):
        return [b * self.scale + a * i for i in range(12)]

def build(scale=2):
    return rm.Subnet(Net(float(scale)).eval(), (torch.rand(2, 3), torch.rand(2, 3)), axes={})
"""


@each_target
def test_odd_boundaries(to, tmp_path):
    """An input that is changed in place, unused or handed back, a scalar, and a wide integer."""

    def odd(m, z, unused, n):
        z += 1
        return z * 2, n * 2**33, n, (z + m.mask).exp()

    module = Lambda(odd)
    module.mask = torch.tensor([0, -torch.inf, 0])
    example = randn(3), randn(2), torch.tensor(5)
    model = rm.Subnet(module, example, axes={}, outputs=["y/0", "wide", "same", "masked"])
    (result,) = rm.export(model, to=to, output=tmp_path)
    assert result.verification.status == "verified"
    assert module.mask.tolist() == [0, -torch.inf, 0]
    inputs = {"z": np.ones(3, np.float32), "unused": np.ones(2, np.float32), "n": np.array(3)}
    y, wide, same, _ = apps.call(
        apps.load(result.path), result.path, ["y/0", "wide", "same", "masked"], **inputs
    )
    assert (y.tolist(), wide, same) == ([4, 4, 4], 3 * 2**33, 3)


@each_target
def test_a_dynamic_batch(to, tmp_path):
    layers = [nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5), nn.LayerNorm(5)]
    module = Lambda(lambda m, x: m.net(x), net=nn.Sequential(*layers, nn.SiLU(), nn.ReLU6()))
    model = rm.Subnet(module, (randn(2, 3, 4, 4),), axes={"x": {0: "B"}}, outputs=["y"])
    (result,) = rm.export(model, {"model": {"symbols": {"B": {"max": 40}}}}, to=to, output=tmp_path)
    assert result.verification.status == "verified"
    run = apps.load(result.path)
    for x in (randn(1, 3, 4, 4), randn(37, 3, 4, 4)):
        (y,) = apps.call(run, result.path, ["y"], x=x.numpy())
        np.testing.assert_allclose(y, module(x).detach(), atol=1e-4)


def pooling():
    pool = Lambda(lambda m, x: functional.max_pool2d(m.conv(x), 2), conv=nn.Conv2d(64, 64, 3))
    return rm.Subnet(pool, (randn(1, 64, 8, 8),), axes={"x": {2: "H"}}, outputs=["y"])


def test_litert_offers_a_pin_for_what_it_cannot_keep_dynamic(tmp_path):
    with pytest.raises(
        rm.RemodelerError, match=r"(?s)`H` dynamic.*--static.*eval_symbols: \{H: 8\}"
    ):
        rm.export(pooling(), to="litert", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@each_target
def test_each_listed_size_is_an_entry_point_of_one_file(to, tmp_path):
    model, config = pooling(), {"model": {"symbols": {"H": {"values": [8, 12]}}}}
    first, second = rm.export(model, config, to=to, output=tmp_path, static=True)
    assert first.path == second.path == tmp_path / f"model{SUFFIXES[to]}"
    assert first.path.stat().st_size < 1.1 * 4 * 64 * 64 * 9
    for height in (8, 12):
        x = randn(1, 64, height, 8)
        (y,) = apps.call(apps.load(first.path, f"H_{height}"), first.path, ["y"], x=x.numpy())
        np.testing.assert_allclose(y, model.module(x).detach(), atol=1e-4)
    assert "model.H_12" in cli("inspect", first.path).stdout


def test_a_joined_file_that_differs_from_its_parts_is_refused(tmp_path, monkeypatch):
    from remodeler.backends.litert import packing

    def crossed(parts, path, pack=packing.pack):
        paths, contracts = zip(*parts, strict=True)
        pack(list(zip(paths[::-1], contracts, strict=True)), path)

    importlib.import_module("remodeler.backends.litert.conversion")  # which keeps the true `pack`
    monkeypatch.setattr(packing, "pack", crossed)
    model = rm.Subnet(Lambda(lambda x: x + 1), (randn(3),), axes={}, outputs=["y"])
    variants = {"plain": {}, "soft": {"outputs": {"y": {"postprocess": "sigmoid"}}}}
    with pytest.raises(rm.VerificationError, match=r"other results in model\.tflite"):
        rm.export(model, {"model": {"variants": variants}}, to="litert", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_signatures_keep_their_own_inner_graphs(tmp_path):
    """A composite op is a graph of its own, which the op names by position."""
    from litert_torch.hlfb import StableHLOCompositeBuilder

    from remodeler.backends.litert.packing import pack

    def composite(m, x):
        builder = StableHLOCompositeBuilder("test.scaled")
        return builder.mark_outputs(builder.mark_inputs(x).tanh() * m.by)

    parts = []
    for by in (2, 3):
        module, path = Lambda(composite), tmp_path / f"{by}.tflite"
        module.by = by
        apps.vendor_export(module, (randn(3),), path)
        contract = signature("x: [3]", "y: [3]").model_copy(
            update={"name": f"net.by_{by}", "stage": rm.Stage.FINAL}
        )
        parts.append((path, contract))
    pack(parts, path := tmp_path / "both.tflite")
    for by in (2, 3):
        (y,) = apps.load(path, f"by_{by}")(x=np.ones(3, np.float32))
        assert y == pytest.approx(np.tanh(1) * by)


def test_weights_past_the_limit_of_flatbuffers_lie_behind_it(tmp_path, monkeypatch):
    from remodeler.backends.litert import packing

    monkeypatch.setattr(packing, "_MOST_INLINE", 0)
    model = rm.Subnet(nn.Linear(8, 8).eval(), (randn(2, 8),), axes={})
    (result,) = rm.export(model, to="litert", output=tmp_path)
    assert result.verification.status == "verified"
    assert cli("diff", result.path, tmp_path / "contract.json").exit_code == 0


@each_target
def test_anyones_file_is_verified_against_its_model(to, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(FACTORY)
    exec(FACTORY, space := {})
    model, path = space["build"](), tmp_path / f"theirs{SUFFIXES[to]}"
    apps.vendor_export(model.module, model.example, path)
    assert cli("verify", path, "--against", "net.py:build").exit_code == 0
    wrong = cli("verify", path, "--against", "net.py:build", "--arg", "scale=3")
    assert wrong.exit_code == 1
    assert "differs" in wrong.output
    (tmp_path / "c.yaml").write_text("model: {inputs: {a: {dtype: uint8}}}")
    typed = cli("verify", path, "--against", "net.py:build", "-c", "c.yaml")
    assert "its input `a` is float32 [2, 3], and not uint8" in typed.output
    assert "holds no contract" in cli("inspect", path).output
    path.write_bytes(path.read_bytes()[:200])
    assert "is not a whole" in cli("verify", path, "--against", "net.py:build").output


@each_target
def test_the_contract_is_read_with_no_extra(to, tmp_path):
    model = rm.Subnet(Lambda(lambda x: x + 1), (randn(2),), axes={}, outputs=["y"])
    (result,) = rm.export(model, to=to, output=tmp_path, verify=False)
    blocked = ["numpy", "torch", "executorch", "litert_torch", "ai_edge_litert", "flatbuffers"]
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); "
    code += "from remodeler.cli.main import main; main()"
    command = [sys.executable, "-c", code, "inspect", result.path]
    assert "float32" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
