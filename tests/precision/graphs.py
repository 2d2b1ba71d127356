"""Small ONNX graphs with weights, and onnxruntime alone as the oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from corpus.oracle import parse

WIDTH = 64


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def matrix(seed, rows=WIDTH, columns=WIDTH):
    return normal(rows, columns, seed=seed) / np.float32(rows**0.5)


def save(path, text, opset=18, **weights):
    model = parse(text, opset)
    del model.opset_import[1:]
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in weights.items())
    onnx.save(model, path)
    return path


def mlp(folder, *, has_outlier=False):
    """An outlier is a huge, unused channel of `b`, so only `second` suffers from int8."""
    first, second = matrix(1), matrix(2)
    if has_outlier:
        first[:, 0] *= 300
        second[0] = 0
    text = """(float[B, 64] x) => (float[B, 64] y) {
        [first] a = MatMul(x, w1)  b = Relu(a)
        [second] c = MatMul(b, w2)  d = Tanh(c)
        [third] y = Gemm<transB = 1>(d, w3, bias) }"""
    weights = {"w1": first, "w2": second, "w3": matrix(3), "bias": normal(WIDTH) / 9}
    return save(folder / "mlp.onnx", text, **weights)


def cnn(folder):
    text = """(float[B, 3, 12, 12] image) => (float[B, 10] logits) {
        a = Conv<pads = [1, 1, 1, 1]>(image, w1)  b = Relu(a)
        c = Conv<pads = [1, 1, 1, 1]>(b, w2)  d = Add(b, c)  e = Relu(d)
        f = GlobalAveragePool(e)  g = Flatten(f)  logits = MatMul(g, w3) }"""
    weights = {"w1": normal(32, 3, 3, 3) / 5, "w2": normal(32, 32, 3, 3) / 17}
    return save(folder / "cnn.onnx", text, **weights, w3=matrix(3, 32, 10))


def recurrent(folder):
    """Its state sums all that it is given, so an error in a weight adds up."""
    text = """(float[1, 64] x, float[1, 64] h) => (float[1, 64] y, float[1, 64] hn) {
        a = MatMul(x, w1)  hn = Add(h, a)  y = MatMul(hn, w2) }"""
    return save(folder / "recurrent.onnx", text, w1=matrix(1), w2=matrix(2))


def samples(folder, calls):
    (folder / "samples").mkdir(exist_ok=True)
    for number, call in enumerate(calls):
        np.savez(folder / f"samples/{number}.npz", **call)
    return str(folder / "samples/*.npz")


def rows(count, first=0):
    return [{"x": normal(4, WIDTH, seed=seed)} for seed in range(first, first + count)]


def run(path, feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)


def least_cosine(a, b):
    return ((a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))).min()


def ops(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]
