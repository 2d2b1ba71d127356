"""ONNX's backend node cases, scored against the outputs that they hold."""

from __future__ import annotations

import warnings

import numpy as np
import onnx
from onnx import numpy_helper

from remodeler.onnxgraph.shapes.infer import infer_shapes

SMALL = 64  # elements of an integer input that becomes an initializer


def _array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def tensor_cases():
    """Each case whose outputs are all tensors: its name, its model, and the true outputs."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    for case in cases:
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        if not all(info.type.HasField("tensor_type") for info in model.graph.output):
            continue
        inputs, outputs = case.data_sets[0]
        for info, data in zip(list(model.graph.input), inputs, strict=True):
            if info.type.HasField("tensor_type"):
                array = _array(data)
                if array.dtype in (np.int32, np.int64) and array.size <= SMALL:
                    model.graph.initializer.append(numpy_helper.from_array(array, info.name))
                    model.graph.input.remove(info)
        yield case.name, model, [_array(data).shape for data in outputs]


def verdict(model, true_shapes) -> str:
    """`exact`, `partial` or `wrong`. Inference reads no declared shape of an output."""
    inference = infer_shapes(model)
    exact = True
    for info, truth in zip(model.graph.output, true_shapes, strict=True):
        value = inference.graph.values[info.name]
        if value.dtype not in (0, info.type.tensor_type.elem_type) or inference.warnings:
            return "wrong"
        if value.shape is not None:
            pairs = zip(value.shape, truth, strict=False)
            if len(value.shape) != len(truth) or any(
                isinstance(a, int) and a != b for a, b in pairs
            ):
                return "wrong"
        exact &= value.shape == truth and value.dtype != 0
    return "exact" if exact else "partial"
