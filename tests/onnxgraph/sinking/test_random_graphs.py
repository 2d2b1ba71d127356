"""A graph whose selections have sunk gives what onnxruntime gives for the graph as it was."""

from contextlib import suppress

import numpy as np
import onnx
from hypothesis import given, note
from hypothesis import strategies as st

from corpus.oracle import RUN_ERRORS, breaks_an_assumption, random_feeds, runner, session
from remodeler.onnxgraph.shapes.infer import infer_shapes
from remodeler.onnxgraph.sinking.selections import sink_selections
from tests.onnxgraph.shapes import random_graphs
from tests.onnxgraph.shapes.random_graphs import SYMBOLS, Builder


def weights(g, *shape):
    return np.random.default_rng(g.count).normal(size=shape)


def size_of(g, x, axis):
    return runner(g.model())(g.feeds)[x].shape[axis] if g.nodes else g.feeds[x].shape[axis]


def rows(g, x, rank):
    """A product on rows that are merged, as GPT-2 writes it."""
    width, flipped = size_of(g, x, -1), g.pick(0, 1)
    matrix = weights(g, *((3, width) if flipped else (width, 3)))
    y = g.op("Gemm", g.op("Reshape", x, [-1, width]), matrix, weights(g, 3), transB=flipped)
    return g.op("Reshape", y, g.op("Concat", g.op("Shape", x, end=-1), [3], axis=0))


def conv(g, x, rank):
    kernel = g.pick(1, 1, 3)
    filters = weights(g, 3, size_of(g, x, min(1, rank - 1)), *[kernel] * (rank - 2))
    return g.op("Conv", x, filters, weights(g, 3), pads=[kernel // 2] * 2 * max(rank - 2, 1))


def norm(g, x, rank):
    scales = weights(g, size_of(g, x, min(1, rank - 1)))
    return g.op("BatchNormalization", x, scales, scales, scales, scales**2 + 1)


def einsum(g, x, rank):
    letters = "abcde"[:rank]
    result = "".join(g.random.sample(letters, g.random.randint(1, rank)))
    return g.op("Einsum", x, x, equation=f"{letters},{letters}->{result}")


OPS = [
    *(rows, conv, norm, einsum),
    lambda g, x, rank: g.op("Tanh", x),
    lambda g, x, rank: g.op("Add", x, g.op("ReduceMax", x, [g.axis(rank)])),
    lambda g, x, rank: g.op("Softmax", x, axis=g.axis(rank)),
    lambda g, x, rank: g.op("CumSum", x, g.axis(rank)),
    lambda g, x, rank: g.op("Flatten", x, axis=g.axis(rank)),
    lambda g, x, rank: g.op("Reshape", g.op("Flatten", x, axis=g.axis(rank)), g.op("Shape", x)),
    lambda g, x, rank: g.op("MatMul", x, weights(g, size_of(g, x, -1), 3)),
    lambda g, x, rank: g.op("LayerNormalization", x, weights(g, size_of(g, x, -1)), epsilon=1.0),
    lambda g, x, rank: g.op("Expand", g.op("ReduceMean", x, [g.axis(rank)]), g.op("Shape", x)),
    lambda g, x, rank: g.op("Concat", x, g.op("Neg", x), axis=g.axis(rank)),
]


def selection(g, x, rank):
    if rank > 1 and g.pick(True, False):
        return g.op("Gather", x, g.pick(0, -1, -1, 1), axis=g.axis(rank))
    axes = g.random.sample(range(rank), min(rank, g.pick(1, 1, 2)))
    if len(axes) == 1 and g.pick(True, False, False):
        return g.op("Slice", x, g.size(1), [2**63 - 1], axes)
    ends = [g.pick((-1, 2**63 - 1), (0, 1), (0, 2), (1, -1), (-2, 99)) for _ in axes]
    return g.op("Slice", x, *map(list, zip(*ends, strict=True)), axes)


@st.composite
def selected_graphs(draw):
    witness = {name: draw(st.integers(2, 6)) for name in SYMBOLS}
    builder = Builder(draw(st.randoms(use_true_random=True)), witness)
    for _ in range(draw(st.integers(2, 7))):
        builder.grow(builder.pick(OPS, OPS, random_graphs.OPS))
    for _ in range(draw(st.integers(1, 2))):
        builder.grow([selection])
    builder.grow([lambda g, x, rank: g.op("Identity", list(g.ranks)[-1])])
    model = builder.model()
    if (other := builder.other()) not in ("x", "y", model.graph.output[0].name):
        model.graph.output.append(onnx.helper.make_tensor_value_info(other, 1, None))
    return model, witness


@given(
    selected_graphs(),
    st.lists(
        st.fixed_dictionaries(dict.fromkeys(SYMBOLS, st.integers(1, 6))), min_size=3, max_size=3
    ),
)
def test_sinking_changes_no_result(graph, other_sizes):
    model, witness = graph
    inference, sunk = infer_shapes(model), onnx.ModelProto.FromString(model.SerializeToString())
    counts = {info.name: 2 for info in model.graph.output}
    sink_selections(sunk, counts, {}, dict.fromkeys(SYMBOLS, (1, 6)))
    note(f"{onnx.printer.to_text(model)}\n{onnx.printer.to_text(sunk)}")
    before, after = runner(model), session(sunk)
    for sizes in (witness, *other_sizes):
        feeds, truth = random_feeds(inference, sizes), None
        with suppress(*RUN_ERRORS):
            truth = before(feeds)
        if truth is not None and not breaks_an_assumption(inference, truth):
            for info, got in zip(model.graph.output, after.run(None, feeds), strict=True):
                due = truth[info.name]
                slack = 1e-4 * np.abs(due[np.isfinite(due)]).max(initial=1)
                np.testing.assert_allclose(got, due, atol=slack, strict=True)
