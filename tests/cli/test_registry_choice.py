"""With no -c, a command takes the registry that is there."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.providers.onnx.graphs import saved
from tests.support import cli

EXPORT = ("export", "source.onnx", "--to", "onnx", "-o", "out")
REGISTRY = "model: {inputs: {x: {normalize: {divide_by: 2}}}, symbols: {N: {max: 8}}}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, "(float[N, 1] x) => (float[N, 1] y) {y = Neg(x)}")
    Path("shapes.yaml").write_text(REGISTRY)


def exported_value():
    session = onnxruntime.InferenceSession("out/model.onnx")
    return session.run(None, {"x": np.float32([[6]])})[0].item()


def test_export_takes_it_and_verify_judges_by_it():
    assert "applying shapes.yaml; `--no-config`" in cli(*EXPORT).stderr
    assert exported_value() == -3
    verify = ("verify", "out/model.onnx", "--against", "source.onnx")
    assert (cli(*verify).exit_code, cli(*verify, "--no-config").exit_code) == (0, 1)
    assert "shapes.yaml" not in cli(*EXPORT, "--no-config").stderr
    assert exported_value() == -6
    assert cli(*EXPORT, "--no-config", "-c", "shapes.yaml").exit_code == 2


def test_a_profile_has_its_sizes_from_a_model_a_lock_or_an_export():
    cli(*EXPORT)
    Path("other.yaml").write_text("model: {symbols: {N: {max: 5}}}")
    cli("lock", "source.onnx", "-c", "other.yaml")
    for model, most in (
        ("source.onnx", 8),
        ("other.lock.json", 5),
        ("out/contract.json", 8),
        ("out/model.onnx", 8),
    ):
        assert f"x[1..{most},1]" in cli("profile", model, "--for", "openvino").stdout
    assert "x[?,1]" in cli("profile", "source.onnx", "--for", "openvino", "--no-config").stdout


def test_inspect_takes_it_only_to_show_what_it_does():
    inspect = ("inspect", "source.onnx", "--format", "json")
    assert "divide_by" not in cli(*inspect).stdout
    assert "divide_by" in cli(*inspect, "--stage", "final").stdout
    assert cli("inspect", "source.onnx", "--diff").exit_code == 0


@pytest.mark.parametrize(
    "command", ["export --to onnx -o out", "profile --for openvino", "probe --seconds 1"]
)
@pytest.mark.parametrize("other", ["float[N, 1] z", "float[N, 7] x"])
def test_that_of_another_model_is_refused(tmp_path, command, other):
    if other.endswith("x"):  # it fits by its names, and only the lock tells
        cli("lock", "source.onnx")
    saved(tmp_path, f"({other}) => (float[N, ?] y) {{y = Neg({other[-1]})}}", name="other")
    result = cli(*command.split(), "other.onnx")
    assert result.exit_code and "another model" in result.stderr
    assert "--no-config" in result.stderr.partition("error")[2]
    assert not Path("out").exists()


@pytest.mark.parametrize("model", ["out", "out/model.onnx"])
def test_it_is_not_applied_twice(model):
    cli(*EXPORT)
    again = cli("export", model, "--to", "ir", "-o", "again")
    assert (again.exit_code, "--no-config" in again.stderr) == (2, True)
