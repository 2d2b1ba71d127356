import numpy as np
import onnx
import pytest

import remodeler as rm
from remodeler.backends.nnef import registry
from tests.backends.nnef.running import document_of, exported, graph_text, loaded
from tests.ir.running import assert_same, noise, parsed

DETERMINANT = "g (float[N, 2, 2] x) => (float[N] y) { [det] y = Det (x) }"


@pytest.fixture(autouse=True)
def forget_the_ops():
    yield
    registry.from_users.clear()


def test_a_function_serves_the_op_of_its_name(tmp_path):
    @rm.nnef_op
    def Det(node, x):
        batch = x.shape[0]
        flat = node.call("reshape", x, shape=[batch, 4], like=(x.dtype, [batch, 4]))
        a, b, c, d = (
            node.call("slice", flat, axes=[1], begin=[i], end=[i + 1], like=(x.dtype, [batch, 1]))
            for i in range(4)
        )
        y = node.map("sub", node.map("mul", a, d), node.map("mul", b, c))
        return node.call("squeeze", y, axes=[1], like=(x.dtype, [batch]))

    assert len(exported(parsed(DETERMINANT), tmp_path).verification.sizes) >= 3


def test_an_op_of_another_domain_has_its_attributes_and_absent_inputs():
    @rm.shape_rule("Gain", domain="nnef.tests")
    def same(node):
        return node.output(node.shape(0), node.dtype(0))

    @rm.nnef_op("Gain", domain="nnef.tests")
    def gain(node, x, absent, offset):
        assert absent is None
        scaled = node.map("mul", x, node.attribute("by"))
        shifted = node.map("add", scaled, node.cast(offset, x.dtype))
        return node.map("max", shifted, node.attribute("floor", -1.0))

    model = parsed("""g (float[T, 2] x, int64[2] n) => (float[T, 2] y, float[T, 2] z) {
        y = nnef.tests.Gain <by = [2.0, 3.0]> (x, "", n)
        z = nnef.tests.Gain <by = [5.0, 7.0], floor = 0.0> (x, "", n)
    }""")
    model.opset_import.append(onnx.helper.make_opsetid("nnef.tests", 1))
    x, n = noise(2, 2), np.array([1, -1])  # square, so that lining up from the left would run
    expected = np.maximum(x * [2, 3] + n, -1), np.maximum(x * [5, 7] + n, 0)
    with loaded(document_of(model)) as run:
        assert_same(run(x, n), [y.astype("f") for y in expected])


def test_it_replaces_a_built_in_one_and_may_use_another_registry_of_tract(tmp_path):
    @rm.nnef_op
    def LRN(node, x):
        options = {name: node.attribute(name) for name in ("alpha", "beta", "bias", "size")}
        return node.call("tract_onnx_lrn", x, **options)

    model = parsed("""g (float[N, 5, 2, 2] x) => (float[N, 5, 2, 2] y) {
        y = LRN <alpha = 0.5, beta = 0.75, bias = 1.0, size = 3> (x)
    }""")
    result = exported(model, tmp_path, "{extensions: [tract_registry tract_onnx]}")
    assert "tract_onnx_lrn" in graph_text(result.path)


def test_a_wrong_function_fails_verification(tmp_path):
    rm.nnef_op("Relu")(lambda node, x: node.map("abs", x))
    with pytest.raises(rm.VerificationError, match="output `y` differs"):
        exported(parsed("g (float[T] x) => (float[T] y) { y = Relu (x) }"), tmp_path)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda node, x: node.attribute("hop"), "the attribute `hop` is missing"),
        (lambda node, x: 1 / 0, "ZeroDivisionError"),
        (lambda node, x: None, "must return tensors"),
        (lambda node, x: node.cast(x, "int64"), "dtypes and ranks"),
        (
            lambda node, x: node.call("copy", x, like=("float32", [9])),
            "size 9, where 4 is expected",
        ),
        (lambda node, x: node.call("neg(x); z = neg", x), "is no identifier"),
        (lambda node, x: node.call("neg", x, label="'); "), "cannot spell the value"),
    ],
)
def test_a_faulty_function_is_named_with_its_node(function, cause):
    rm.nnef_op("Relu")(function)
    with pytest.raises(rm.RemodelerError, match=r"Relu: .*; at `first`") as error:
        document_of(parsed("g (float[4] x) => (float[4] y) { [first] y = Relu (x) }"))
    assert cause in str(error.value)
