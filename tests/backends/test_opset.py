"""`--opset N`: the file has that opset and is valid in it, or the op that needs more is named."""

import onnx
import pytest
import torch
from torch import nn

import remodeler as rm
from corpus.oracle import parse
from tests.modules import Lambda, randn
from tests.support import cli

slow = pytest.mark.tools


def export(module, opset, folder):
    subnet = rm.Subnet(module, randn(2, 5, 4), {"x": {0: "BATCH", 1: "T"}})
    rules = {"model": {"collapse_dims": ["BATCH"], "symbols": {"T": {"max": 9}}}}
    return rm.export(subnet, rules, to="onnx", output=folder, opset=opset)[0]


@pytest.mark.parametrize("opset", [11, 17, *(pytest.param(n, marks=slow) for n in (9, 13, 21, 23))])
def test_the_file_has_that_opset(opset, tmp_path):
    layers = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.GELU(), nn.Softmax(-1))
    result = export(Lambda(lambda m, x: m.layers(x), layers=layers), opset, tmp_path)
    onnx.checker.check_model(result.path, full_check=True)
    assert {e.domain: e.version for e in onnx.load(result.path).opset_import}[""] == opset
    assert result.verification.status == "verified"


@pytest.mark.parametrize(
    ("forward", "opset", "told"),
    [
        (lambda x: torch.tril(x), 11, "`tril` needs opset 14"),
        pytest.param(lambda x: x.cumsum(1), 10, "`cumsum` needs opset 11", marks=slow),
        pytest.param(lambda x: torch.fft.rfft(x).abs(), 13, "`DFT` needs opset 17", marks=slow),
    ],
)
def test_an_op_that_needs_more_is_named(forward, opset, told, tmp_path):
    with pytest.raises(rm.RemodelerError, match=told):
        export(Lambda(forward), opset, tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_onnx_file_keeps_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse("(float[2] x) => (float[2] y) { y = Neg(x) }"), "m.onnx")
    (tmp_path / "r.yaml").write_text("model: {}")
    for command in (
        ("export", "m.onnx", "--to", "onnx", "-o", "out"),
        ("check", "r.yaml", "--model", "m.onnx", "--target", "onnx"),
    ):
        result = cli(*command, "--opset", "13")
        assert (result.exit_code, "is for torch models" in result.stderr) == (2, True)
        assert "greater than or equal to 9" in cli(*command, "--opset", "0").stderr
