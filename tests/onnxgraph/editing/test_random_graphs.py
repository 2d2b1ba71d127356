"""Random graphs over the ops that move sizes about, as models of one row."""

import numpy as np
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper, printer

from remodeler.onnxgraph.editing.batching.model import free_batch
from tests.onnxgraph.editing.rows import assert_rows_match, runs
from tests.onnxgraph.shapes.random_graphs import graphs
from tests.providers.onnx.graphs import declared


@settings(max_examples=60)
@given(graphs(), st.integers(0, 3), st.integers(0, 3), st.booleans())
def test_rows_stay_apart(graph, first, second, is_static):
    model, sizes = graph
    random, axes, rows = np.random.default_rng(0), {}, [{}, {}, {}]
    for info, axis in zip(model.graph.input, (first, second), strict=True):
        dims, inner = (
            [sizes.get(dim, dim) if is_static else dim for dim in declared(info)],
            info.name,
        )
        dims.insert(axis := axis % (len(dims) + 1), 1)
        info.CopyFrom(helper.make_tensor_value_info(f"{inner}_rows", 1, dims))
        model.graph.initializer.append(numpy_helper.from_array(np.array([axis]), f"{inner}_axis"))
        model.graph.node.insert(
            0, helper.make_node("Squeeze", [info.name, f"{inner}_axis"], [inner])
        )
        axes[info.name] = axis
        for row in rows:
            row[info.name] = random.standard_normal([sizes.get(d, d) for d in dims], np.float32)
    note(printer.to_text(model))
    assume(runs(model, rows))
    result = free_batch(model, axes)
    assume(not result.refused)
    assert_rows_match(model, result, rows, 1e-4)
