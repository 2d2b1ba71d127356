"""ONNX's backend node cases as models of one row, with the rows at various places."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.onnxgraph.editing.rows import session

# Random; changing its constants in onnxruntime from run to run; or only other ops over again.
_LEFT_OUT = ("bernoulli", "random", "training", "expanded")


def _array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def runnable_cases():
    """Each case of plain tensors that onnxruntime runs, with its inputs."""
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases():
        graph = case.model.graph
        infos = (*graph.input, *graph.output)
        is_plain = all(info.type.HasField("tensor_type") for info in infos)
        is_old = any(not each.domain and each.version < 7 for each in case.model.opset_import)
        if not is_plain or is_old or any(word in case.name for word in _LEFT_OUT):
            continue
        feed = {i.name: _array(d) for i, d in zip(graph.input, case.data_sets[0][0], strict=True)}
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        if all(each.domain for each in model.opset_import):
            model.opset_import.add(domain="", version=13)
        model.ir_version = min(max(model.ir_version, 4), 10)
        try:
            session(model).run(None, feed)
        except Exception:
            continue
        if feed:
            yield case.name, model, feed


def with_rows(model, feed, varying, random):
    """The other inputs become constants. Each that varies gets an axis of 1, at a random place."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graph, axes = copy.graph, {}
    del graph.input[:]
    for name, array in feed.items():
        if name not in varying:
            graph.initializer.append(numpy_helper.from_array(array, name))
            continue
        outer = f"{name}_rows"
        axes[outer] = axis = int(random.integers(array.ndim + 1))
        shape = np.expand_dims(array, axis).shape
        graph.input.append(
            helper.make_tensor_value_info(
                outer, helper.np_dtype_to_tensor_dtype(array.dtype), shape
            )
        )
        sizes = np.array(array.shape, np.int64)
        graph.initializer.append(numpy_helper.from_array(sizes, f"{name}_sizes"))
        graph.node.insert(0, helper.make_node("Reshape", [outer, f"{name}_sizes"], [name]))
    return copy, axes


def other_row(array, random):
    """The same elements in another order, which are as valid, and floats are scaled too."""
    if array.dtype.kind in "iu" and array.ndim > 1:  # the last axis may hold a tuple of indices
        return random.permutation(array.reshape(-1, array.shape[-1])).reshape(array.shape)
    mixed = random.permutation(array.ravel()).reshape(array.shape)
    return (
        np.asarray(mixed * random.uniform(0.5, 1), array.dtype)
        if array.dtype.kind == "f"
        else mixed
    )
