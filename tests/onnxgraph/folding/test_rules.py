"""What goes, and what has to stay."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import remodeler as rm
from corpus.oracle import RUN_ERRORS, parse, session
from remodeler.onnxgraph.folding.fold import fold
from tests.modules import Lambda, randn
from tests.support import cli


def ops(model):
    return " ".join(node.op_type for node in model.graph.node)


def folded(text):
    model = parse(text)
    fold(model, {}, {"T": (1, 100)})
    onnx.checker.check_model(model, full_check=True)
    return model


SQUARE = "(float[3,3] x) => (float[3,3] y)"
CASES = {
    "a copy": (f"{SQUARE} {{ a = Cast<to=1>(x) b = Relu(a) y = Identity(b) }}", "Relu"),
    "an input as the output": (f"{SQUARE} {{ y = Transpose<perm=[0,1]>(x) }}", "Identity"),
    "a square's transpose": (f"{SQUARE} {{ y = Transpose(x) }}", "Transpose"),
    "two transposes": (
        f"{SQUARE} {{ a = Transpose<perm=[1,0]>(x) b = Transpose<perm=[1,0]>(a) y = Neg(b) }}",
        "Neg",
    ),
    "a reversal": (
        f"{SQUARE} <int64[1] m = {{-1}}, int64[1] e = {{-9}}> {{ y = Slice(x, m, e, m, m) }}",
        "Slice",
    ),
    "a shift": (f"{SQUARE} <int64[4] p = {{1, 0, -1, 0}}> {{ y = Pad(x, p) }}", "Pad"),
    "neutral numbers": (
        f"{SQUARE} <float z = {{0}}, float o = {{1}}>"
        "{ a = Mul(o, x) b = Add(a, z) y = Sub(z, b) }",
        "Sub",
    ),
    "a one that broadcasts": (
        "(float[3] x) => (float[2,3] y) <float[2,1] o = {1, 1}> { y = Mul(x, o) }",
        "Mul",
    ),
    "repeats": (f"{SQUARE} {{ a = Exp(x) b = Exp(x) y = Add(a, b) }}", "Exp Add"),
    "reshapes in a row": (
        "(float[3,3] x) => (float[1,1,9] y) <int64[1] a = {0}>"
        "{ f = Flatten<axis=0>(x) y = Unsqueeze(f, a) }",
        "Reshape",
    ),
    "sizes through floats": (
        f"{SQUARE} {{ n = Size(x) f = Cast<to=1>(n) r = Sqrt(f) i = Cast<to=7>(r) "
        "z = Constant<value_int=0>() o = Constant<value_int=1>() c = Range(z, i, o) "
        "g = Cast<to=1>(c) a = Add(x, g) s = Shape(a) t = Cast<to=1>(s) u = ReduceSum(t) "
        "y = Mul(a, u) }",
        "Add Mul",
    ),
    "a decided branch whose names are used again": (
        f"{SQUARE} <int64 k = {{9}}> {{ n = Size(x) c = Equal(n, k) "
        "a = If(c) <then_branch = t () => (o) { v = Exp(x) o = Neg(v) }, "
        "else_branch = e () => (o) { o = Abs(x) }> "
        "y = If(c) <then_branch = t () => (o) { v = Sin(a) o = Neg(v) }, "
        "else_branch = e () => (o) { o = Abs(x) }> }",
        "Exp Neg Sin Neg",
    ),
    "a dynamic size": (
        "(float[T,3] x) => (int64 a, int64 b) <int64 i = {0}, int64 j = {1}>"
        "{ s = Shape(x) a = Gather(s, i) b = Gather(s, j) }",
        "Shape Gather Identity",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    text, left = CASES[name]
    model, source = folded(text), session(parse(text))
    assert ops(model) == left
    shape = [3 if dim == "T" else dim for dim in source.get_inputs()[0].shape]
    feed = {"x": randn(*shape).numpy()}
    for got, due in zip(session(model).run(None, feed), source.run(None, feed), strict=True):
        np.testing.assert_array_equal(got, due, strict=True)


WEIGHTS = (
    "<float[2,2,1] w = {1, 2, 3, 4}, float[2,1] b = {5, 6}, float[2] row = {5, 6}, "
    "float zero = {0}, float three = {3}, float six = {6}, float[1,1,1,1] deep = {6}>"
)
GATE = "a = Add(three, x) c = Clip(a, zero, six)"


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("[c] c = Conv<pads=[1,0]>(x, w) y = Add(b, c)", "Conv"),
        ("c = ConvTranspose(x, w) y = Add(c, b)", "ConvTranspose"),
        ("c = Conv(x, w) y = Add(c, row)", "Conv Add"),
        ("c = Conv(x, w, row) y = Add(c, b)", "Conv Add"),
        ("c = Conv(x, w) a = Add(c, b) y = Mul(a, c)", "Conv Add Mul"),
        ("c = Conv(x, w) a = Add(c, b) d = Conv(x, w) y = Mul(a, d)", "Conv Conv Mul"),
        (f"{GATE} m = Mul(c, x) y = Div(m, six)", "HardSigmoid Mul"),
        (f"{GATE} m = Mul(c, x) y = Div(six, m)", "Add Clip Mul Div"),
        (f"{GATE} m = Mul(c, x) y = Div(m, three)", "Add Clip Mul Div"),
        (f"{GATE} m = Mul(c, b) y = Div(m, six)", "Add Clip Mul Div"),
        (f"{GATE} m = Mul(c, x) d = Div(m, deep) y = Flatten(d)", "Add Clip Mul Div Flatten"),
    ],
)
def test_fusions(body, left):
    text = f"(float[2,2,2] x) => (float[{'?,?' if 'Flatten' in left else '?,?,?'}] y) {WEIGHTS}"
    model, source = folded(f"{text} {{ {body} }}"), parse(f"{text} {{ {body} }}")
    assert ops(model) == left
    feed = {"x": np.linspace(-4, 4, 8, dtype="f").reshape(2, 2, 2)}
    (got,), (due,) = session(model).run(None, feed), session(source).run(None, feed)
    np.testing.assert_allclose(got, due, rtol=1e-6, strict=True)


def test_noise_is_neither_computed_nor_shared():
    noise = "RandomNormal<shape=[3,3]>()"
    model = folded(f"{SQUARE} {{ a = {noise} b = {noise} y = Sub(a, b) }}")
    assert ops(model) == "RandomNormal RandomNormal Sub"


def test_a_size_that_the_source_refuses_is_still_refused():
    model = folded(
        "(float[T] x) => (float[5] y) <int64[1] five = {5}, float[5] w = {1, 2, 3, 4, 5}>"
        "{ s = Shape(x) a = Reshape(w, s) b = Reshape(x, five) y = Add(a, b) }"
    )
    with pytest.raises(RUN_ERRORS):
        session(model).run(None, {"x": np.ones(1, "f")})


def test_an_initializer_that_callers_may_replace_is_no_constant():
    model = folded("(float[3] x, float k) => (float[3] y) <float k = {1}> { y = Mul(x, k) }")
    (y,) = session(model).run(None, {"x": np.ones(3, "f"), "k": np.array(2, "f")})
    assert y.tolist() == [2, 2, 2]


def test_an_export_leaves_weights_and_large_results(tmp_path, monkeypatch):
    model = parse(
        "(float[T,64] x) => (float[T,64] y, float[T,T] z) { t = Transpose(w) p = MatMul(x, t) "
        "s = Shape(p) y = Reshape(p, s) n = Shape<end=1>(x) q = Concat<axis=0>(n, n) "
        "[big] z = ConstantOfShape(q) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(randn(64, 64).numpy(), "w"))
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "m.onnx")
    (tmp_path / "r.yaml").write_text("model: {symbols: {T: {values: [1000]}}}")
    told = cli("export", "m.onnx", "-c", "r.yaml", "--to", "onnx", "-o", "out").stdout
    result = onnx.load("out/model.onnx")
    assert ops(result) == "Transpose MatMul ConstantOfShape"
    assert model.graph.initializer[0] in result.graph.initializer
    assert "1 node for sizes could not be folded" in told
    assert "`big`" in told
    assert [dim.dim_value for dim in result.graph.input[0].type.tensor_type.shape.dim] == [1000, 64]
    cli("export", "m.onnx", "-c", "r.yaml", "--to", "onnx", "-o", "out", "--no-fold")
    assert ops(onnx.load("out/model.onnx")) == ops(model)


def test_what_torchscript_leaves_is_folded(tmp_path):
    module = Lambda(lambda m, x: m.net(x)[0], net=torch.nn.GRU(3, 4))
    subnet = rm.Subnet(module, randn(5, 2, 3), {"x": {0: "T"}})
    (result,) = rm.export(subnet, {}, to="onnx", output=tmp_path)
    assert "Shape" not in ops(onnx.load(result.path))
    assert sorted(each.name for each in tmp_path.glob("model*")) == ["model.onnx"]
    (y,) = onnxruntime.InferenceSession(result.path).run(None, {"x": randn(7, 2, 3).numpy()})
    torch.testing.assert_close(torch.from_numpy(y), module(randn(7, 2, 3)))
