"""A freed batch must not change what the original gives on a batch that it takes."""

import numpy as np
import onnx
import pytest

import remodeler as rm
from tests.onnxgraph.editing.test_batching import noise, parsed
from tests.providers.onnx.graphs import run
from tests.support import cli

WEIGHTS = {
    "w": noise(1, 16, 3),
    "r": noise(1, 16, 4),
    "zero": np.int64(0),
    "first": [0],
    "flat": [-1],
    "bar": np.float32(300),
    "back": [1, 2, 3, 0],
    "same": [0, 1, 2, 3],
    "far": np.ones((3, 3, 2), np.float32),
}
MEETING = {
    "time first": """(float[steps,n,3] x) => (float[steps,1,n,4] y) {
        y = LSTM<hidden_size=4>(x, w, r)}""",
    "under a batch's name": "(float[batch,3] x) => (float[batch,3] y) {y = CumSum(x, zero)}",
    "a mean of all": "(float[n,3] x) => (float y) {y = ReduceMean<keepdims=0>(x)}",
    "at a distance": """(float[n,3,1] x) => (float[n,3,1] y) {
        t = Transpose<perm=[2,1,0]>(x)  c = Conv<dilations=[40], pads=[40,0]>(t, far)
        y = Transpose<perm=[2,1,0]>(c)}""",
    "at large values": """(float[n,3] x) => (float[n,3] y) {
        m = ReduceMax(x, first)  s = Sub(m, bar)  c = Relu(s)  y = Add(x, c)}""",
    "in groups, at large values": """(float[4,3] x) => (float[4,3] y) {
        m = Gather(x, back)  s = Sub(m, bar)  c = Relu(s)  t = Tanh(c)  y = Add(x, t)}""",
    "in groups, at large negative values": """(float[4,3] x) => (float[4,3] y) {
        m = Gather(x, back)  s = Add(m, bar)  n = Neg(s)  c = Relu(n)  y = Add(x, c)}""",
    "behind a dynamic quantization": """(float[4,3] x) => (float[4,3] y) {
        q, s, z = DynamicQuantizeLinear(x)  d = DequantizeLinear(q, s, z)  y = Gather(d, back)}""",
}
APART = {
    "a dynamic batch": "(float[n,3] x) => (float[n,3] y) {y = Softmax(x)}",
    "quantized as a whole": """(float[n,3] x) => (float[n,3] y) {
        q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)}""",
    "quantized in groups": """(float[4,3] x) => (float[4,3] y) {
        q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)}""",
    "flattened": "(float[n,3] x) => (float[?] y) {t = Transpose(x) y = Reshape(t, flat)}",
    "in groups": "(float[4,3] x) => (float[4,3] y) {g = Gather(x, same) y = Sin(g)}",
}


def saved(folder, text):
    onnx.save(parsed(text, **WEIGHTS), folder / "net.onnx")
    return folder / "net.onnx"


@pytest.mark.parametrize("name", MEETING)
def test_rows_that_meet_are_refused(tmp_path, name):
    path = saved(tmp_path, MEETING[name])
    result = cli("export", path, "--dynamic-batch", "--to", "onnx", "-o", tmp_path / "out")
    assert result.exit_code == 1 and "output `y`" in result.output
    assert not list(tmp_path.glob("out/*.onnx"))


@pytest.mark.parametrize("name", APART)
def test_rows_that_stay_apart_keep_their_values(tmp_path, name):
    path, registry = saved(tmp_path, APART[name]), {"model": {"source": {"dynamic_batch": True}}}
    (result,) = rm.export(path, registry, to="onnx", output=tmp_path / "out")
    assert result.verification.status == "verified"
    got, due = (run(each, noise(4, 3))[0] for each in (result.path, path))
    np.testing.assert_allclose(np.sort(got, None), np.sort(due, None), rtol=1e-5)


def test_the_advice_for_a_time_first_model_passes(tmp_path):
    path = saved(tmp_path, MEETING["time first"])
    registry = {"model": {"source": {"dynamic_batch": {"x": 1}}}}
    (result,) = rm.export(path, registry, to="onnx", output=tmp_path / "out")
    x = noise(7, 3, 3)
    np.testing.assert_allclose(run(result.path, x)[0], run(path, x)[0], atol=1e-5)


def test_an_output_that_is_left_out_may_combine_the_rows(tmp_path):
    text = "(float[n,3] x) => (float[n,3] y, float m) {y = Neg(x) m = ReduceMean<keepdims=0>(x)}"
    registry = {"model": {"source": {"dynamic_batch": True}, "outputs_keep": ["y"]}}
    (result,) = rm.export(saved(tmp_path, text), registry, to="onnx", output=tmp_path / "out")
    assert result.verification.status == "verified"
