"""Holding a model with a freed batch to its original, with no help from the product's oracle."""

from __future__ import annotations

import numpy as np
import onnx
import onnxruntime

from remodeler.dims import symbol
from remodeler.onnxgraph.editing.batching.model import free_batch
from remodeler.onnxgraph.shapes.infer import infer_shapes

BATCH = symbol("BATCH")


def session(model, optimize=False):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def freed(model, axes=None):
    """The result is valid ONNX, and inference finds its batch free, and in every output."""
    result = free_batch(model, axes)
    assert not result.refused, result.refused
    onnx.checker.check_model(result.model)
    inference = infer_shapes(result.model)
    assert "BATCH" not in {*inference.equalities, *inference.multiples}
    for name, rows in result.layout.outputs.items():
        shape = inference.graph.values[name].shape
        assert shape and shape[0 if rows.gained else rows.axis] == BATCH, (name, shape)
    return result


def assert_rows_match(original, result, rows, tolerance=1e-5):
    """`rows` are feeds of an original that takes one row."""
    old, new, layout = session(original), session(result.model), result.layout
    feed = rows[0] | {
        name: np.concatenate([row[name] for row in rows], axis)
        for name, axis in layout.inputs.items()
    }
    expected = [old.run(None, row) for row in rows]
    for position, (info, got) in enumerate(
        zip(new.get_outputs(), new.run(None, feed), strict=True)
    ):
        place, parts = layout.outputs[info.name], [each[position] for each in expected]
        want = np.stack(parts) if place.gained else np.concatenate(parts, place.axis)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, want)


def runs(model, rows):
    try:
        original = session(model)
        return all([original.run(None, row) for row in rows])  # noqa: C419
    except Exception:
        return False
