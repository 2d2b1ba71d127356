"""Replaces the nodes whose results are known without running anything."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from remodeler.onnxgraph.file.dtypes import BOOL, FLOAT, INT32, INT64
from remodeler.onnxgraph.file.protos import TensorProto
from remodeler.onnxgraph.folding.known_values import KnownValues
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.shapes.constants import encode
from remodeler.onnxgraph.shapes.values import Tensor


def stored_constant(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    """A Constant node becomes an initializer."""
    if step.op_type != "Constant":
        return None
    (held,) = step.proto.attribute
    match held.name:
        case "value":
            proto = held.t
        case "value_int":
            proto = encode(INT64, [], [held.i])
        case "value_ints":
            proto = encode(INT64, [len(held.ints)], list(held.ints))
        case "value_float":
            proto = encode(FLOAT, [], [held.f])
        case "value_floats":
            proto = encode(FLOAT, [len(held.floats)], list(held.floats))
        case _:
            return None
    return [known.store(proto, step.outputs[0])]


def inferred_integers(step: OnnxNode, known: KnownValues) -> Sequence[str] | None:
    """Inference follows floats only as far as sizes need, so those are left to `evaluation`."""
    protos = []
    for name in step.outputs:
        if (proto := _integers(known.tensor(name))) is None:
            return None
        protos.append(proto)
    if step.bodies or known.checks_a_size(step):
        return None
    return list(map(known.add, protos, step.outputs))


def _integers(tensor: Tensor | None) -> TensorProto | None:
    if tensor is None or tensor.dtype not in (INT64, INT32, BOOL) or tensor.shape is None:
        return None
    elements = tensor.elements
    if elements is None or not all(isinstance(each, int) for each in (*tensor.shape, *elements)):
        return None
    try:
        return encode(tensor.dtype, list(tensor.shape), list(elements))  # type: ignore[arg-type]
    except struct.error:  # it overflows its type
        return None
