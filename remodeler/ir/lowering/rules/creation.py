"""Constants, sizes, and tensors that are made from them."""

from __future__ import annotations

import numpy as np

from remodeler.ir import ops
from remodeler.ir.builder import constant, literal
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.scope import Value
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.weights import dtype_of
from remodeler.ir.ops.base import volume


@lowers("Constant", limits="strings and sparse tensors")
def _constant(node: SourceNode) -> Tensor:
    (attribute,) = node.attributes
    if attribute == "value":
        return constant(node.stored("value"), node.step.outputs[0])
    if attribute.removesuffix("s") not in ("value_int", "value_float"):
        raise Unsupported(f"it has a `{attribute}`")
    dtype = "int64" if "int" in attribute else "float32"
    return constant(np.array(node.attribute(attribute), dtype), node.step.outputs[0])


@lowers("ConstantOfShape")
def _constant_of_shape(node: SourceNode) -> Tensor:
    value = constant(node.stored("value")) if "value" in node.attributes else literal(0, "float32")
    return node.build.expand(node.build.reshape(value, ()), node.dims(0))


@lowers("Shape")
def _shape(node: SourceNode) -> Tensor:
    return node.build.dims(node[0].shape[node.attribute("start", 0) : node.attribute("end", None)])


@lowers("Size")
def _size(node: SourceNode) -> Tensor:
    return node.build.scalar(volume(node[0].shape))


@lowers("Range")
def _range(node: SourceNode) -> Tensor:
    build = node.build
    start, limit, step = (build.reshape(x, ()) for x in node.tensors())
    dtype = start.dtype
    if dtype in ("float16", "bfloat16"):
        start, limit, step = (build.cast(x, "float32") for x in (start, limit, step))
    if shape := node.resolved():
        (length,) = shape
    else:
        span = build.sub(build.cast(limit, "float64"), build.cast(start, "float64"))
        if is_float(dtype):
            span = build.cast(build.sub(limit, start), "float64")
        length = build.measure(build.unary("ceil", build.div(span, build.cast(step, "float64"))))
    steps = build.cast(build.iota(length), start.dtype)
    return build.cast(build.add(build.mul(steps, step), start), dtype)


def _diagonals(node: SourceNode, x: Tensor) -> Tensor:
    """For each element of a matrix, how far it lies above the main diagonal."""
    build = node.build
    return build.sub(build.iota(x.shape[-1], 1, 2), build.iota(x.shape[-2], 0, 2))


@lowers("EyeLike")
def _eye_like(node: SourceNode) -> Tensor:
    ones = node.build.binary("equal", _diagonals(node, node[0]), node.attribute("k", 0))
    dtype = node.attribute("dtype", 0)
    return node.build.cast(ones, dtype_of(dtype) if dtype else node[0].dtype)


@lowers("Trilu")
def _trilu(node: SourceNode) -> Tensor:
    build, diagonals = node.build, _diagonals(node, node[0])
    edge = build.reshape(node[1], ()) if node.has(1) else literal(0, "int64")
    sides = (edge, diagonals) if node.attribute("upper", 1) else (diagonals, edge)
    return build.select(build.binary("less_equal", *sides), node[0], 0)


@lowers("OneHot", since=11)
def _one_hot(node: SourceNode) -> Tensor:
    build, rank = node.build, node[0].rank + 1
    axis, depth = node.axis(node.attribute("axis", -1), rank), node.elements(1)[0]
    size = int(depth) if isinstance(depth, float) else node.dims(1)[0]
    indices = build.unsqueeze(build.cast(node[0], "int64"), axis)
    wrapped = build.add(indices, build.scalar(size))
    indices = build.select(build.binary("less", indices, 0), wrapped, indices)
    hot = build.binary("equal", indices, build.iota(size, axis, rank))
    return build.select(hot, build.pick(node[2], 0, 1), build.pick(node[2], 0, 0))


@lowers("Identity")
def _identity(node: SourceNode) -> list[Value]:
    return [node.value(0)]


@lowers("Dropout", since=7, limits="training mode")
def _dropout(node: SourceNode) -> list[Tensor]:
    if node.has(2) and any(node.numbers(2)):
        raise Unsupported("it is in training mode")
    kept = literal(1, "bool" if node.opset >= 10 else node[0].dtype)
    return [node[0], node.build.expand(kept, node[0].shape)]


@lowers("NonZero")
def _non_zero(node: SourceNode) -> Tensor:
    if node[0].rank == 1 and node.has_no_zero(0):
        return node.build.iota(node[0].shape[0], 1, 2)
    return node.build.emit(ops.NonZero(), node[0])
