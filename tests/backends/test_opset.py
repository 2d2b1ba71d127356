"""`--opset N`: the file has that opset and is valid in it, or the op that needs more is named."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import remodeler as rm
from corpus.oracle import parse, session
from corpus.real_models import fetch
from remodeler.backends.onnx.ir_version import lowest_ir_version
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
    assert onnx.load(result.path).ir_version == {9: 4, 11: 6, 13: 7, 17: 8, 21: 10, 23: 11}[opset]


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


def converted(text, own, opset, folder, **options):
    onnx.save(parse(text, own), folder / "m.onnx")
    return rm.export(folder / "m.onnx", to="onnx", output=folder / "out", opset=opset, **options)[0]


NEWER = """(float[B, 3, 7] x, bool flag) => (float[B, 3, 7] y, float[B, 3, 1] last, int64[2] dims)
<float[7] scale = {1, 2, 3, 4, 5, 6, 7}, int64[1] axes = {1}> {
    normed = LayerNormalization(x, scale)
    mean = ReduceMean(normed, axes)
    a, b, last = Split<axis = -1, num_outputs = 3>(x)
    dims = Shape<start = -2>(x)
    y = If(flag) <
        then_branch = yes () => (float[B, 3, 7] p) { s = Softmax<axis = 1>(normed) p = Gelu(s) },
        else_branch = no () => (float[B, 3, 7] q) { d = Sub(x, mean) q = HardSwish(d) }>
}"""
OLDER = """(float[B, 3, 4] x) => (float[B, 3, 2] y, float[B, 4] z) {
    s = Softmax<axis = 1>(x)
    y, rest = Split<axis = 2>(s)
    z = ReduceSum<axes = [1], keepdims = 0>(x)
}"""


@pytest.mark.parametrize(
    ("text", "own", "opset", "ir_version"),
    [(NEWER, 21, 13, 7), (NEWER, 21, 11, 6), (OLDER, 11, 18, 8)],
)
def test_an_onnx_file_is_converted(text, own, opset, ir_version, tmp_path):
    result = converted(text, own, opset, tmp_path)
    assert result.verification.status == "verified"
    onnx.checker.check_model(result.path, full_check=True)
    before, after = parse(text, own), onnx.load(result.path)
    assert (after.opset_import[0].version, after.ir_version) == (opset, ir_version)
    x = np.random.default_rng(0).normal(size=(2, 3, 7 if text is NEWER else 4)).astype("f")
    for flag in (True, False):
        feeds = {"x": x, "flag": np.array(flag)} if text is NEWER else {"x": x}
        for got, due in zip(*(session(m).run(None, feeds) for m in (after, before)), strict=True):
            np.testing.assert_allclose(got, due, atol=1e-5)


def test_every_op_of_a_file_that_cannot_go_is_named(tmp_path):
    text = """(float[3, 3] x) => (float[5, 5] y) <int64[4] pads = {1, 1, 1, 1}> {
        t = Trilu(x) y = Pad<mode = "wrap">(t, pads) }"""
    told = "`Pad` needs opset 19, `Trilu` needs opset 14\nhelp: it passes with `--opset 19`"
    with pytest.raises(rm.RemodelerError, match=told):
        converted(text, 21, 13, tmp_path)


@pytest.mark.parametrize(("opset", "ir_version"), [(13, 7), (18, 8), (21, 10)])
def test_every_export_has_the_lowest_ir_version(opset, ir_version, tmp_path):
    result = converted("(float[2] x) => (float[2] y) { y = Neg(x) }", opset, None, tmp_path)
    assert onnx.load(result.path).ir_version == ir_version


def test_a_later_opset_serves_the_registry_too(tmp_path):
    text, rules = "(float[T, 9] x) => (float[T, 9] y) { y = Neg(x) }", {"select": {1: ":T"}}
    config = {"model": {"outputs": {"y": rules}}}
    with pytest.raises(rm.RemodelerError, match="a later `--opset`"):
        converted(text, 9, None, tmp_path, config=config)
    assert converted(text, 9, 13, tmp_path, config=config).verification.status == "verified"


@pytest.mark.models
@pytest.mark.parametrize("name", ["silero-vad", "ocr-classifier", "basic-pitch", "magika"])
def test_a_real_file_goes_to_opset_13(name, tmp_path):
    (result,) = rm.export(fetch(name), to="onnx", output=tmp_path, opset=13)
    onnx.checker.check_model(result.path)
    assert result.verification.status == "verified"
    assert {e.domain: e.version for e in onnx.load(result.path).opset_import}[""] == 13


def test_the_table_of_ir_versions_is_that_of_onnx():
    for opset in range(9, 28):
        model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }", opset)
        assert lowest_ir_version(model) == onnx.helper.find_min_ir_version_for(
            model.opset_import[:1]
        )


def test_an_opset_out_of_range_is_refused():
    result = cli("export", "m.onnx", "--to", "onnx", "-o", "out", "--opset", "0")
    assert "greater than or equal to 9" in result.stderr
