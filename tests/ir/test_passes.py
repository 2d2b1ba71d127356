from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings

from remodeler.ir import ops
from remodeler.ir.graph import InvalidGraph, Layout
from remodeler.ir.passes import PASSES, dead_nodes
from remodeler.ir.passes.pipeline import optimise, run_pass
from remodeler.ir.runtime.executor import Executor
from remodeler.model.errors import RemodelerError
from tests.ir.random_graphs import models
from tests.ir.running import assert_same, converted, noise, parsed, reference


def results(model):
    executor, dtype = Executor(model), model.graph.inputs[0].dtype
    inputs = [{"x": noise(*shape, dtype=dtype)} for shape in ((1, 4, 1, 4), (2, 4, 5, 4))]
    return [array for each in inputs for array in executor.run(each).values()]


def kinds(model):
    return [type(node.op).__name__ for node in model.graph.all_nodes()]


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_keeps_the_results_of_random_graphs(name):
    changed = Counter()

    @given(models())
    def check(model):
        before = results(model)
        changed[bool(run_pass(model, name).changes)] += 1
        assert_same(results(model), before, 1e-8)

    check()
    assert changed[True] >= 5


@settings(max_examples=max(150, settings.default.max_examples))
@given(models())
def test_all_passes_together_keep_the_results_even_when_run_twice(model):
    before = results(model)
    for _ in range(2):
        optimise(model)
        assert_same(results(model), before, 1e-8)


BLOCK = """g (float[N, 8, H, 32] x) => (y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, w)
    biased = Add(c, bias)
    normal = BatchNormalization(biased, scale, shift, mean, variance)
    active = Relu(normal)
    d = Conv<pads = [1, 1, 1, 1]>(active, w)
    joined = Add(d, active)
    y = MaxPool<kernel_shape = [2, 2]>(joined)
}"""


def block():
    vectors = dict(zip(("scale", "shift", "mean"), noise(3, 8), strict=True))
    return parsed(
        BLOCK, w=noise(8, 8, 3, 3), bias=noise(8, 1, 1), variance=noise(8) ** 2, **vectors
    )


def test_a_block_is_fused_and_has_transposes_only_at_its_edges():
    model = converted(block())
    assert (
        kinds(model)
        == ["Require", "Transpose", "Conv", "Conv", "Binary", "Pool", "Transpose"][
            kinds(model)[0] != "Require" :
        ]
    )
    first = next(node for node in model.graph.nodes if isinstance(node.op, ops.Conv))
    assert (first.op.activation, len(first.inputs)) == (ops.Activation("relu"), 3)
    assert (first.outputs[0].layout, model.graph.outputs[0].layout) == (Layout.NHWC, Layout.NCHW)
    for x in (noise(1, 8, 2, 32), noise(2, 8, 40, 32), noise(1, 8, 33, 32)):  # small, then packed
        assert_same(Executor(model).run({"x": x}).values(), reference(block()).run(None, {"x": x}))


def test_passes_can_be_left_out():
    model = converted(block(), skip=["layout", "activation_fusion"])
    assert "Transpose" not in kinds(model)
    assert "Activation" in kinds(model)
    with pytest.raises(RemodelerError, match="no pass `fusion`"):
        converted(block(), skip=["fusion"])


def test_a_pass_that_breaks_the_graph_is_named(monkeypatch):
    monkeypatch.setattr(dead_nodes, "run", lambda graph: graph.nodes.reverse())
    with pytest.raises(InvalidGraph, match=r"pass `dead_nodes`.*read before it is made"):
        converted(block())


@pytest.mark.parametrize(
    ("body", "op"),
    [
        (
            "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)",
            ops.Activation("gelu"),
        ),
        ("a = Sigmoid(x) y = Mul(a, x)", ops.Activation("silu")),
        (
            "m = ReduceMean(x, last) c = Sub(x, m) s = Pow(c, two) v = ReduceMean(s, last) "
            "e = Add(v, half) d = Sqrt(e) n = Div(c, d) a = Mul(n, row) y = Add(a, row)",
            ops.LayerNorm(1, 0.5),
        ),
        (
            "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)",
            ops.Softmax(1),
        ),
        (
            "t = Transpose(w) p = MatMul(x, t) b = Add(row, p) y = Tanh(b)",
            ops.MatMul(activation=ops.Activation("tanh")),
        ),
    ],
)
def test_what_exporters_spell_out_becomes_one_node(body, op):
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5, "two": 2}
    weights = {name: np.float32(number) for name, number in numbers.items()}
    source = parsed(
        f"g (float[N, 4] x) => (y) {{ {body} }}", **weights, last=[-1], row=noise(4), w=noise(4, 4)
    )
    model, inputs = converted(source), {"x": noise(3, 4)}
    assert [node.op for node in model.graph.nodes] == [op]
    assert_same(Executor(model).run(inputs).values(), reference(source).run(None, inputs))


def test_a_scale_that_would_overflow_the_weights_is_not_folded():
    source = parsed(
        "g (float16[1, 1, 2] x) => (y) { c = Conv(x, w) y = Mul(c, scale) }",
        w=np.full((1, 1, 1), 1000, "float16"),
        scale=np.float16(1000),
    )
    (y,) = Executor(converted(source)).run({"x": np.full((1, 1, 2), 2**-10, "float16")}).values()
    assert y.tolist() == [[[976.5, 976.5]]]


def test_folding_does_not_blow_a_scalar_up_into_a_weight():
    model = converted(parsed("g () => (y) { y = ConstantOfShape(shape) }", shape=[1000, 1000]))
    assert kinds(model) == ["Expand"]
