"""The saved program gives torch's values, by either front end, and a wrong one is not written."""

import platform

import numpy as np
import pytest
import torch

import remodeler as rm
from remodeler.backends.coreml import adapter, backend
from remodeler.backends.coreml.mil.program import OPS, Program
from remodeler.backends.respelling.mode import Respelling
from tests.backends.coreml.cases import KEYWORDS, LAYERS, WRITES
from tests.modules import Lambda, randn
from tests.support import cli

SLOW = pytest.mark.tools
# torch.export spells these with ops that coremltools lacks, and TorchScript takes them.
ONLY_TRACED = ("x[0, 0].long()", "[0, 3]", "[2, 0]", "m = y > 0", "rms norm", "diagonal", ".data")
ONLY_EXPORTED = ("logit",)


@pytest.fixture(autouse=True)
def _away_from_macos(monkeypatch):
    monkeypatch.setattr(platform, "mac_ver", lambda: ("", (), ""))


def take_route(monkeypatch, name):
    routes = backend.routes
    monkeypatch.setattr(backend, "routes", lambda *a: (r for r in routes(*a) if r.name == name))


def subnet(functions, axes=()):
    module = Lambda(lambda x: tuple(function(x.clone()) for function in functions))
    names = [f"y{i}" for i in range(len(functions))]
    return rm.Subnet(module, {"x": randn(2, 4, 6)}, {"x": dict(axes)}, names)


def assert_computes(path, cases, x):
    got = Program.saved(path).predict({"x": x.numpy()})
    for i, (name, function) in enumerate(cases.items()):
        np.testing.assert_allclose(got[f"y{i}"], function(x.clone()), 1e-4, 1e-5, err_msg=name)


@pytest.mark.parametrize("route", ["TorchScript", pytest.param("torch.export", marks=SLOW)])
@pytest.mark.parametrize(
    "table",
    [pytest.param(WRITES, marks=SLOW), KEYWORDS, pytest.param(LAYERS, marks=SLOW)],
    ids=["writes", "keywords", "layers"],
)
def test_the_program_gives_torchs_values(table, route, tmp_path, monkeypatch):
    take_route(monkeypatch, route)
    others = ONLY_EXPORTED if route == "TorchScript" else ONLY_TRACED
    cases = {name: f for name, f in table.items() if not any(word in name for word in others)}
    (result,) = rm.export(subnet(list(cases.values())), to="coreml", output=tmp_path, verify=False)
    assert_computes(result.path, cases, randn(2, 4, 6).flip(2) * 1.1)


def test_a_column_is_clipped_in_place(tmp_path):
    cases = {"clip": WRITES["y[:, 0].clamp_(0, 1)"]}
    (result,) = rm.export(subnet(list(cases.values())), to="coreml", output=tmp_path)
    assert_computes(result.path, cases, randn(2, 4, 6) * 640)


@SLOW
@pytest.mark.parametrize("target", ["iOS15", "iOS18"])
def test_writes_at_any_length(target, tmp_path):
    cases = {name: f for name, f in WRITES.items() if "unbind" not in name}
    model, rules = subnet(list(cases.values()), {1: "T"}), {"symbols": {"T": {"min": 4, "max": 9}}}
    (result,) = rm.export(
        model, {"model": rules}, to="coreml", output=tmp_path, deployment_target=target
    )
    assert_computes(result.path, cases, randn(2, 7, 6))


def test_a_scripted_part_that_writes_through_a_view_is_not_traced(tmp_path, monkeypatch):
    script = torch.jit.CompilationUnit("def clip(y):\n  y[:, 0].clamp_(0, 640)\n  return y\n")
    take_route(monkeypatch, "TorchScript")
    with pytest.raises(rm.RemodelerError, match="writes through a view"):
        rm.export(subnet([script.clip]), to="coreml", output=tmp_path, verify=False)


@pytest.mark.parametrize("format", ["mlprogram", "neuralnetwork"])
def test_a_fault_of_the_converter_writes_nothing(format, tmp_path, monkeypatch):
    monkeypatch.setattr(adapter, "respelling_for", lambda converter: Respelling())
    model = subnet([KEYWORDS["torch.add(x, x.flip(0), alpha=3)"]])
    with pytest.raises(rm.VerificationError, match="output `y0` differs"):
        rm.export(model, to="coreml", output=tmp_path / "out", coreml_format=format)
    assert not (tmp_path / "out").exists()


def with_tanh():
    return subnet([torch.tanh])


def with_sin():
    return subnet([torch.sin])


def test_verify_computes_the_package(tmp_path):
    (result,) = rm.export(with_tanh(), to="coreml", output=tmp_path, samples=True)
    told = cli("verify", tmp_path).stdout
    assert "partial" in told and "stored samples agreed in NumPy" in told
    right, wrong = (
        cli("verify", result.path, "--against", f"{__name__}:with_{op}") for op in ("tanh", "sin")
    )
    assert right.exit_code == 0 and "partial" in right.stdout
    assert wrong.exit_code == 1 and "`y0` differs" in wrong.output


def test_an_op_that_cannot_be_computed_is_a_named_doubt(tmp_path, monkeypatch):
    monkeypatch.delitem(OPS, "tanh")
    model = subnet([torch.tanh, torch.sin])
    (result,) = rm.export(model, to="coreml", output=tmp_path, samples=True)
    told = "numbers for `y0` were not computed, since `tanh`"
    assert result.verification.status == "partial"
    assert told in result.verification.doubts[-1].message and told in cli("verify", tmp_path).stdout
    monkeypatch.setitem(OPS, "sin", lambda x: x)
    with pytest.raises(rm.VerificationError, match="output `y1` differs"):
        rm.export(model, to="coreml", output=tmp_path)
