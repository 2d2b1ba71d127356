import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import remodeler as rm
from remodeler.ir import ops
from remodeler.ir.file.reader import read_model
from remodeler.ir.passes import PASSES, activation_fusion
from tests.ir.running import assert_same, noise, parsed, reference
from tests.support import ROOT, cli
from tests.walkthrough import run_commands

SOURCE = parsed(
    """g (float[BATCH, 2, T] x) => (float[] z, float[] file) {
        c = Conv(x, w) z = Relu(c) file = Neg(x)
    }""",
    w=noise(3, 2, 2),
)
REGISTRY = """
model:
  inputs:
    x: {collapse_dims: [BATCH], rename: audio}
  symbols:
    T: {min: 2, max: 40}
"""
MANUAL = (ROOT / "docs/ir.md").read_text()
EXPORT = ("export", "m.onnx", "-c", "shapes.yaml", "--to", "ir", "-o", "out")
RUN = ("run", "out/model.rir", "--input", "audio=a.npy")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(SOURCE, "m.onnx")
    Path("shapes.yaml").write_text(REGISTRY)
    np.save("a.npy", noise(2, 7))


def test_the_export_verifies_and_reports_its_passes():
    printed = cli(*EXPORT).stdout
    assert "out/model.rir: verified at T = 2, " in printed
    assert "activation_fusion: activations fused: 1 (-1 nodes)" in printed
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "contract.json",
        "model.rir",
        "verification.json",
    ]


@pytest.mark.parametrize("name", ["activation_fusion", "all"])
def test_a_pass_can_be_turned_off(name):
    result = cli(*EXPORT, "--skip-pass", name)
    assert "verified" in result.stdout
    assert "activation_fusion" not in result.stdout
    assert "Activation" in {type(n.op).__name__ for n in read_model("out/model.rir").graph.nodes}


def test_an_unknown_pass_is_refused():
    result = cli(*EXPORT, "--skip-pass", "fusion")
    assert (result.exit_code, "conv_fusion" in result.stderr) == (2, True)
    with pytest.raises(rm.RemodelerError, match="there is no pass `fusion`"):
        rm.export("m.onnx", to="ir", output="out", skip_passes=["fusion"])


def test_a_pass_that_changes_the_values_fails_the_export(monkeypatch):
    def wrong(graph):
        for node in graph.nodes:
            node.op = ops.Activation("tanh") if isinstance(node.op, ops.Activation) else node.op
        return 1

    monkeypatch.setattr(activation_fusion, "run", wrong)
    result = cli(*EXPORT)
    assert (result.exit_code, "output `z`" in result.stderr) == (1, True)
    assert not list(Path().glob("out/*"))


def test_unsupported_ops_are_listed_together_and_nothing_is_written():
    text = "g (float[2, 2] x) => (float[] y, float[] z) { y = Det(x) z = Bernoulli(x) }"
    onnx.save(parsed(text), "m.onnx")
    result = cli("export", "m.onnx", "--no-config", "--to", "ir", "-o", "out")
    assert result.exit_code == 2
    assert "Det: there is no rule for this op; at `y`" in result.stderr
    assert "Bernoulli: there is no rule for this op; at `z`" in result.stderr
    assert not list(Path().glob("out/*"))


def test_the_file_carries_its_contract_for_inspect_and_diff():
    cli(*EXPORT)
    shown = json.loads(cli("inspect", "out/model.rir", "--format", "json").stdout)
    assert shown == json.loads(Path("out/contract.json").read_text())
    assert "T: 2 to 40" in cli("inspect", "out/model.rir").stdout
    Path("shapes.yaml").write_text(REGISTRY.replace("40", "30"))
    cli(*EXPORT[:-1], "narrower")
    assert cli("diff", "out/model.rir", "out/contract.json").exit_code == 0
    assert cli("diff", "out/model.rir", "narrower/model.rir").exit_code == 1


def test_run_writes_the_outputs_by_name_and_in_order():
    cli(*EXPORT)
    assert "z: float32 [3, 6]" in cli(*RUN, "-o", "y.npz").stdout
    expected = reference(SOURCE).run(None, {"x": noise(2, 7)[None]})
    with np.load("y.npz") as outputs:
        assert outputs.files == ["z", "file"]
        assert_same(outputs.values(), [y[0] for y in expected])


@pytest.mark.parametrize(
    ("content", "output", "message"),
    [
        (noise(2, 41), "y.npz", "has shape [2, 41] for [2, T], but T must be 2 to 40"),
        (np.array([{}]), "y.npz", "a.npy is no .npy file of numbers"),
        (noise(2, 7), "a.npy", "a.npy is read by this run"),
        (noise(2, 7), "out/model.rir", "model.rir is read by this run"),
    ],
)
def test_a_run_that_is_refused_changes_no_file(content, output, message):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    cli(*EXPORT, "--no-verify")
    np.save("a.npy", content)
    before, result = files(), cli(*RUN, "-o", output)
    assert result.exit_code == 2
    assert message in result.stderr
    assert files() == before


def test_run_takes_bfloat16_as_numpy_saves_it():
    onnx.save(parsed("g (bfloat16[N] x) => (float[] y) { y = Cast<to = 1>(x) }"), "m.onnx")
    cli("export", "m.onnx", "--no-config", "--to", "ir", "-o", "out", "--no-verify")
    np.save("a.npy", np.array([1.5, -3], ml_dtypes.bfloat16))
    cli("run", "out/model.rir", "--input", "x=a.npy", "-o", "y.npz")
    with np.load("y.npz") as outputs:
        assert outputs["y"].tolist() == [1.5, -3]


@pytest.mark.tools
def test_the_manual(tmp_path):
    printed = run_commands("docs/ir.md", tmp_path)
    assert "model.rir: verified" in next(iter(printed.values()))
    for command, output in list(printed.items())[-2:]:
        assert f"$ {command}\n{output}```" in MANUAL


def test_the_manual_has_every_pass():
    assert [name for name in PASSES if f"`{name}`" not in MANUAL] == []
