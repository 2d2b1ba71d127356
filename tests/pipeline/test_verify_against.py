import json
import platform

import pytest
import torch

import remodeler as rm
from tests.providers.onnx.graphs import saved
from tests.support import cli

HEAD = "(float[N, 4] x) => (float[N, 4] y)"
FACTORY = """
import torch, remodeler as rm

class Net(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x, n):
        return x * self.gain + n

def build(gain: float = 2):
    example = {"x": torch.randn(3, 4), "n": torch.tensor(1)}
    return {"net": rm.Subnet(Net(gain), example, {"x": {0: "T"}}, ["y"])}
"""


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(FACTORY)
    (tmp_path / "r.yaml").write_text("net: {symbols: {T: {max: 9}}}")


@pytest.mark.parametrize(
    ("text", "status", "told"),
    [
        (f"{HEAD} {{zero = Sub(x, x) y = Max(x, zero)}}", 0, "verified at N = 1"),
        (f"{HEAD} {{y = Abs(x)}}", 1, "output `y` differs"),
        (f"{HEAD} <float a = {{0}}, float b = {{6}}> {{y = Clip(x, a, b)}}", 1, "times as large"),
        ("(float[2, 4] x) => (float[2, 4] y) {y = Relu(x)}", 1, "failed"),
        ("(float[N, 4] z) => (float[N, 4] y) {y = Relu(z)}", 1, "`x` are expected"),
    ],
)
def test_a_strangers_file_is_judged(text, status, told, tmp_path):
    source = saved(tmp_path, f"{HEAD} {{y = Relu(x)}}")
    run = cli("verify", saved(tmp_path, text, name="theirs"), "--against", source)
    assert (run.exit_code, told in run.stdout) == (status, True), run.output


@pytest.mark.parametrize("to", ["nnef", "ir", "pt2"])
def test_each_format_is_held_to_a_model(to):
    (result,) = rm.export("model.py:build", "r.yaml", to=to, output="out", samples=True)
    assert cli("verify", "out", "--strict").exit_code == 0
    assert cli("diff", result.path, "out/contract.json").stdout == "no changes\n"
    against = ("verify", result.path, "--against", "model.py:build", "-c", "r.yaml")
    assert cli(*against, "--strict").exit_code == 0
    assert "differs" in cli(*against, "--arg", "gain=3").stdout


def test_a_threshold_that_only_the_artifact_has_is_found(tmp_path):
    head = "(float[T] x) => (float y)"
    source = saved(tmp_path, f"{head} {{y = ReduceL1<keepdims = 0>(x)}}")
    cropped = f"{head} {{c = Slice(x, start, end) y = ReduceL1<keepdims = 0>(c)}}"
    theirs = saved(tmp_path, cropped, name="theirs", start=[0], end=[48000])
    assert "output `y` differs" in cli("verify", theirs, "--against", source).stdout


def test_a_file_with_a_symbol_of_one_size_keeps_its_contract(tmp_path):
    source = saved(tmp_path, "(float[N, T] x) => (float[N, T] y) {y = Relu(x)}")
    registry = {"model": {"symbols": {"N": {"max": 9}, "T": {"values": [4]}}}}
    (result,) = rm.export(source, registry, to="onnx", output="out")
    assert cli("diff", result.path, "out/contract.json").stdout == "no changes\n"
    (again,) = rm.export(result.path, to="onnx", output="again", strict=True)
    assert again.signature.symbols["N"].max == 9


def test_an_output_that_is_declared_falsely_fails(tmp_path):
    source = saved(tmp_path, f"{HEAD} {{y = Relu(x)}}")
    theirs = saved(tmp_path, "(float[N, 4] x) => (float[1, 4] y) {y = Relu(x)}", name="theirs")
    run = cli("verify", theirs, "--against", source)
    assert (run.exit_code, "declares output `y` as float[1, 4]" in run.output) == (1, True)


def test_a_program_saved_by_hand_is_judged():
    class Theirs(torch.nn.Module):
        def forward(self, x, n):
            return {"y": x + x + n}

    example, shapes = {"n": torch.tensor(1)}, {"x": {0: torch.export.Dim.AUTO}, "n": None}
    program = torch.export.export(Theirs(), (torch.randn(3, 4),), example, dynamic_shapes=shapes)
    torch.export.save(program, "theirs.pt2")
    run = cli("verify", "theirs.pt2", "--against", "model.py:build", "-c", "r.yaml")
    assert run.exit_code == 0, run.output


@pytest.mark.routes
def test_a_mac_finishes_what_linux_began(monkeypatch):
    """The evaluator plays Apple's part."""
    import coremltools as ct

    from remodeler.backends.coreml.mil.program import Program

    monkeypatch.setattr(platform, "mac_ver", lambda: ("", (), ""))
    arguments = {"to": "coreml", "output": "out", "precision": "float16"}
    with pytest.raises(rm.VerificationError, match=r"doubt\[not-run\]"):
        rm.export("model.py:build", "r.yaml", strict=True, **arguments)
    (result,) = rm.export("model.py:build", "r.yaml", samples=True, **arguments)
    assert result.verification.status == "partial"
    assert cli("diff", f"{result.path}/", "out/contract.json").stdout == "no changes\n"
    against = ("verify", result.path, "--against", "model.py:build", "-c", "r.yaml")
    for command in (("verify", "out"), against):
        assert "doubt[not-run]" in cli(*command).stdout
        assert cli(*command, "--strict").exit_code == 1

    monkeypatch.setattr(platform, "mac_ver", lambda: ("14.5", (), "arm64"))
    monkeypatch.setattr(
        ct.models.MLModel, "predict", lambda _, x: Program.saved(result.path).predict(x)
    )
    for command in (("verify", "out"), against):
        (found,) = json.loads(cli(*command, "--format", "json").stdout)["artifacts"]
        assert (found["status"], found["doubts"]) == ("measured", [])
        assert found["measurement"]["measures"][-1]["value"] > 1e-5
