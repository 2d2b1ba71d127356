"""Where the source refuses a size, the ONNX file fails too."""

import numpy as np
import onnx
import onnxruntime
import pytest

import remodeler as rm
from tests.modules import Lambda, randn
from tests.providers.onnx.graphs import saved
from tests.verification.nets import length


def refusing(is_refused):
    def body(net, x):
        if is_refused(x):
            raise ValueError("refused")
        return x.sum(1)

    return body


def run(result, **shapes):
    feed = {name: np.ones(shape, "f") for name, shape in shapes.items()}
    return onnxruntime.InferenceSession(result.path).run(None, feed)[0]


@pytest.mark.parametrize(
    ("is_refused", "rules", "refused", "told"),
    [
        (lambda x: length(x) > 100, "", 101, "T must be 100 or less"),
        (lambda x: length(x) > 100, "symbols: {T: {max: 100}}", 101, "T must be 100 or less"),
        (lambda x: length(x) > 10**7, "", 10**7 + 1, "T must be 10000000 or less"),
        (lambda x: length(x) < 9, "", 8, "T must be 9 or more"),
        (lambda x: length(x) % 4, "", 26, "T must be a multiple of 4"),
        (lambda x: length(x) % 4, "symbols: {T: {values: [4, 24]}}", 25, "T must be"),
        (lambda x: length(x) == 77, "", 77, "T must be 76 or less"),
    ],
)
def test_a_size_that_the_source_refuses_fails(export, is_refused, rules, refused, told):
    result = export(refusing(is_refused), rules)
    assert result.verification.status == "verified"
    assert run(result, x=(3, 24, 6)).tolist() == [[24] * 6] * 3
    with pytest.raises(Exception, match=told):
        run(result, x=(1, refused, 6))
    onnx.checker.check_model(result.path, full_check=True)


def test_sizes_that_the_source_refuses_together_fail(export):
    result = export(refusing(lambda x: len(x) * length(x) > 500))
    assert run(result, x=(2, 250, 6)).shape == (2, 6)
    with pytest.raises(Exception, match=r"BATCH\*T <= 500` must hold"):
        run(result, x=(3, 200, 6))


def test_sizes_of_different_rows_fail(export):
    rows = "enumerated_sizes: [{BATCH: 3, T: 6}, {BATCH: 6, T: 3}]"
    result = export(lambda net, x: x * (2 if len(x) * length(x) < 30 else 3), rows)
    with pytest.raises(Exception, match="must be one of"):
        run(result, x=(6, 6, 6))


@pytest.mark.parametrize("opset", [7, 17])
def test_a_file_keeps_the_limits_of_its_source(tmp_path, opset):
    if opset > 7:
        rows = "n = Size(x) at = Range(zero, n, one) p = Gather(table, at) m = ReduceMean(x)"
        graph, kept = f"(float[T] x) => (float[T] y) {{ {rows} y = Add(p, m) }}", {}
    else:  # the check is in the output that is dropped
        graph = """(float[T] x) => (float[T] y, float[?] z) {
            y = Neg(x) z = Reshape(x, pairs) }""".replace("float[?] z", "float[?, 2] z")
        kept = {"outputs_keep": ["y"]}
    path = saved(tmp_path, graph, opset, table=np.ones(100, "f"), zero=0, one=1, pairs=[-1, 2])
    (result,) = rm.export(
        path, {"model": kept | {"symbols": {"T": {"min": 2}}}}, to="onnx", output=tmp_path / "out"
    )
    assert run(result, x=100).shape == (100,)
    with pytest.raises(Exception, match="T must be"):
        run(result, x=101)


def test_a_size_past_a_frozen_branch_fails(export):
    result = export(lambda net, x: -x if length(x) > 700 else x, "symbols: {T: {max: 700}}")
    with pytest.raises(Exception, match="T must be 700 or less"):
        run(result, x=(1, 701, 6))


@pytest.mark.parametrize("rules", ["", "renamed_symbols: {A: [B]}"])
def test_a_size_of_1_is_not_broadcast_where_the_source_raises(export, rules):
    def body(a, b):
        assert a.shape[0] == b.shape[0]
        return (a + b).sum()

    model = rm.Subnet(Lambda(body), (randn(2, 3), randn(2, 3)), {"a": {0: "A"}, "b": {0: "B"}})
    result = export(model, rules)
    assert run(result, a=(5, 3), b=(5, 3)) == 30
    for a, b in ((5, 1), (1, 5)):
        with pytest.raises(Exception, match="must have the same size"):
            run(result, a=(a, 3), b=(b, 3))


def test_a_file_that_is_right_past_a_limit_gets_no_check(export):
    plain = len(onnx.load(export(lambda net, x: x.sum(1)).path).graph.node)
    result = export(lambda net, x: x.sum(1), "symbols: {T: {min: 4, max: 40, multiple_of: 4}}")
    assert len(onnx.load(result.path).graph.node) == plain


def test_a_checked_file_is_a_source_with_the_same_shapes(export, tmp_path):
    first = export(refusing(lambda x: length(x) > 100))
    (again,) = rm.export(first.path, {}, to="onnx", output=tmp_path / "again")
    assert [t.shape for t in again.signature.outputs] == [first.signature.outputs[0].shape]
    with pytest.raises(Exception, match="T must be 100 or less"):
        run(again, x=(1, 101, 6))
