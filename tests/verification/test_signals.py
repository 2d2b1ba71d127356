"""Outputs that are empty or constant on made-up inputs."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
import torch

import remodeler as rm
from tests.support import cli
from tests.verification.nets import length

FINDS_LOUD = """(float[1,8] x) => (int64[2,?] found) <float bar = {0.999}, float shift = {40}> {
    raw = MatMul(x, w) low = Sub(raw, shift) score = Sigmoid(low) hit = Greater(score, bar)
    found = NonZero(hit) }"""
FINDS_NOTHING = FINDS_LOUD.replace("raw = MatMul(x, w)", "t = Tanh(x) raw = MatMul(t, w)")
PICTURE = """(float[h,w,3] x) => (float[h,w,3] y) { y = Relu(x) }"""


def saved(path, graph, scale=1.0):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')
    weight = np.random.default_rng(0).standard_normal((8, 5), "f") * np.float32(scale)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)
    return path


def judged(tmp_path, source, copy, scale=1.0):
    paths = saved(tmp_path / "copy.onnx", copy, scale), saved(tmp_path / "source.onnx", source)
    result = cli("verify", paths[0], "--against", paths[1], "--format", "json")
    return json.loads(result.stdout)["artifacts"][0]


@pytest.mark.parametrize("graph", [FINDS_LOUD, FINDS_NOTHING])
def test_a_detector_is_told_from_a_copy_with_no_weights(tmp_path, graph):
    assert judged(tmp_path, graph, graph)["status"] == "verified"
    assert judged(tmp_path, graph, graph, scale=0)["status"] == "failed"
    (result,) = rm.export(tmp_path / "source.onnx", {}, to="onnx", output=tmp_path / "out")
    assert result.verification.status == "verified"


def test_the_ops_after_the_threshold_are_compared_on_made_up_scores(tmp_path):
    found = judged(tmp_path, FINDS_NOTHING, FINDS_NOTHING.replace("0.999", "0.5"))
    assert found["fault"].startswith("with made-up values of `low`, output `found`")


def test_a_copy_with_no_inner_name_in_common_is_not_verified(tmp_path):
    renamed = FINDS_NOTHING.replace("raw", "a").replace("low", "b").replace(" t = ", " u = ")
    found = judged(tmp_path, FINDS_NOTHING, renamed.replace("(t,", "(u,"), scale=0)
    assert (found["status"], found["doubts"][0]["code"]) == ("partial", "no-signal")


def test_a_picture_with_no_batch_is_run_at_a_pictures_height(tmp_path):
    for graph in (PICTURE, PICTURE.replace("h,w", "?,?")):
        sizes = judged(tmp_path, graph, graph)["sizes"]
        assert any(min(each.values()) > 200 for each in sizes)


def test_a_module_is_compared_on_inputs_that_move_its_output(export):
    assert export(lambda net, x: x > 5).verification.status == "verified"
    with pytest.raises(rm.VerificationError, match=r"T=[0-9]{3}"):
        export(lambda net, x: x > (5 if length(x) < 200 else 5e3))


def test_a_module_whose_output_nothing_moves_is_partial(export):
    (doubt,) = export(lambda net, x: x.tanh() > 5).verification.doubts
    assert doubt.code == "no-signal"


def test_an_output_that_only_sizes_decide_needs_no_signal(export):
    assert export(lambda net, x: torch.ones_like(x).sum(1)).verification.status == "verified"
