"""Each flag goes through a shell and ovc's own parser, and the model is then run."""

import json

import numpy as np
import onnx
import openvino
import pytest
import torch
from openvino.tools.ovc.main import main as ovc

import remodeler as rm
from remodeler.providers.factory import call_factory
from tests.backends.profiles.shell import AWKWARD_NAMES, words
from tests.support import ROOT, cli, signature

SPEECH = ROOT / "examples/speech"


@pytest.fixture
def converted(tmp_path, monkeypatch):
    def convert(file, result):
        assert result.exit_code == 0, result.output
        xml = tmp_path / "converted.xml"
        more = ["--output_model", str(xml), "--compress_to_fp16=False"]
        monkeypatch.setattr("sys.argv", ["ovc", str(file), *words(result.stdout), *more])
        assert ovc() == 0
        return openvino.Core().compile_model(xml, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    return convert


def test_the_demo_encoder_runs_at_both_ends_and_no_further(tmp_path, converted):
    model, config = f"{SPEECH}/model.py:build", SPEECH / "shapes.yaml"
    rm.export(model, config, to="onnx", output=tmp_path, subnets=["encoder"], verify=False)
    lock = SPEECH / "shapes.lock.json"
    result = cli("profile", lock, "-c", config, "--subnet", "encoder", "--for", "openvino")
    assert result.stdout == "--input 'mel[80,9..3000]'\n"
    assert cli("profile", tmp_path / "contract.json", "--for", "openvino").stdout == result.stdout
    compiled = converted(tmp_path / "encoder.onnx", result)
    encoder = call_factory(model)["encoder"].module
    for time in (9, 3000):
        audio = torch.randn(1, 80, time)
        expected = encoder(audio, torch.tensor([time]))[0][0].detach().numpy()
        np.testing.assert_allclose(compiled(audio[0].numpy())[0], expected, atol=1e-4, strict=True)
    for time in (8, 3001):
        with pytest.raises(RuntimeError, match="shape"):
            compiled(np.zeros((80, time), np.float32))


@pytest.mark.parametrize(
    "name", [*AWKWARD_NAMES, "it's", "a,b", "x[0]", "f(x)", "a->b", "-x", " x"]
)
def test_an_onnx_file_with_any_name(tmp_path, converted, name):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18]>'
        "g (float[B, T] x, float scale) => (float[B, T] y) {y = Mul(x, scale)}"
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    file, config = tmp_path / "model.onnx", tmp_path / "shapes.json"
    onnx.save(model, file)
    config.write_text(json.dumps({"model": {"symbols": {"T": {"min": 2, "max": 6}}}}))
    compiled = converted(file, cli("profile", file, "-c", config, "--for", "openvino"))
    shapes = {port.any_name: str(port.partial_shape) for port in compiled.inputs}
    assert shapes == {name: "[?,2..6]", "scale": "[]"}
    for time in (2, 6):
        got = compiled([np.ones((3, time), np.float32), np.array(2, np.float32)])[0]
        np.testing.assert_array_equal(got, np.full((3, time), 2, np.float32), strict=True)


def test_open_ends_lists_and_expressions(profile):
    text = "net: {symbols: {A: {min: 4}, B: {values: [8, 2]}, C: {values: [3]}}}"
    result = profile("openvino", [signature("x: [A, B, C, D, 2*B + 1, null]")], text)
    assert result.stdout == "--input 'x[4..,2..8,3,?,5..17,?]'\n"
    assert str(openvino.PartialShape(words(result.stdout)[1][1:])) == "[4..,2..8,3,?,5..17,?]"
    assert "will not check that `B` is one of 8, 2" in result.stderr
