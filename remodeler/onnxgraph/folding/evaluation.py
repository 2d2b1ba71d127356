"""Computes nodes of constants in onnxruntime, the runtime that later verifies the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from remodeler.onnxgraph.file.dtypes import STRING, bits_of
from remodeler.onnxgraph.file.protos import ModelProto, TensorProto
from remodeler.onnxgraph.folding.known_values import KnownValues
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.graph.ops import is_random
from remodeler.onnxgraph.shapes.values import MAX_COMPUTED, static_count

LARGEST_RESULT = 1 << 20  # bytes
_LARGEST_TOTAL = 64 << 20
# Compilers read these as marks of how to quantize their neighbours.
QUANTIZING = frozenset({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})
# The size of their results shows only by running them, but is bounded by that of their inputs.
_SELECTING = frozenset({"NonZero", "Compress", "Unique"})


def must_stay(step: OnnxNode) -> bool:
    """Before opset 12, a runtime decides for itself whether a Dropout drops."""
    return is_random(step.proto) or step.op_type == "Dropout" or step.op_type in QUANTIZING


def evaluated(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    if step.bodies or must_stay(step) or "" in step.outputs:
        return None
    inputs = {}
    for name in filter(None, step.inputs):
        if (proto := known.constant(name)) is None:
            return None
        inputs[name] = proto
    if not all(_is_small(step, known, name) for name in step.outputs):
        return None
    try:
        arrays = _run(step, inputs, known.opset)
    except Exception:  # onnxruntime's errors share no base. Without a kernel, the node stays.
        return None
    names = []
    for name, array in zip(step.outputs, arrays, strict=True):
        tensor = known.tensor(name)
        assert tensor is not None
        raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
        names.append(
            known.add(TensorProto(data_type=tensor.dtype, dims=array.shape, raw_data=raw), name)
        )
        known.has_new_shapes |= tensor.shape != array.shape
        was_known = all(isinstance(each, int | float) for each in tensor.elements or [None])
        if array.size <= MAX_COMPUTED and not was_known:
            known.new_values.add(names[-1])
    return names


def _is_small(step: OnnxNode, known: KnownValues, name: str) -> bool:
    tensor = known.tensor(name)
    bits = None if tensor is None or tensor.dtype == STRING else bits_of(tensor.dtype)
    if tensor is None or not bits or bits % 8 or known.computed.size > _LARGEST_TOTAL:
        return False
    count = static_count(tensor.shape)
    return step.op_type in _SELECTING if count is None else count * bits <= 8 * LARGEST_RESULT


def _run(step: OnnxNode, inputs: dict[str, TensorProto], opset: int) -> list[Any]:
    import onnxruntime  # slow to import, and many graphs never get here

    model = ModelProto(ir_version=8)
    model.opset_import.add(version=opset)
    model.graph.node.append(step.proto)
    model.graph.initializer.extend(inputs.values())
    for name in step.outputs:
        model.graph.output.add(name=name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return list(session.run(None, {}))
