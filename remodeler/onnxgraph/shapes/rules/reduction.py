"""Ops that reduce axes."""

from __future__ import annotations

from functools import reduce

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import INT64
from remodeler.onnxgraph.shapes.errors import Undecidable
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.rules.elementwise import combine
from remodeler.onnxgraph.shapes.rules.reshaping import given_axes
from remodeler.onnxgraph.shapes.rules.unary import FLOATS, FOLLOWED, fit
from remodeler.onnxgraph.shapes.values import Shape, Tensor, static_count

_FOLDS = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMin": "Min", "ReduceMax": "Max"}
_OTHERS = ("L1", "L2", "LogSum", "LogSumExp", "Mean", "SumSquare")


def _reduced(node: ShapeNode, shape: Shape, axes: set[int]) -> Shape:
    if node.attribute("keepdims", 1):
        return tuple([1 if axis in axes else dim for axis, dim in enumerate(shape)])
    return tuple([dim for axis, dim in enumerate(shape) if axis not in axes])


@shape_rule(*_FOLDS, *(f"Reduce{name}" for name in _OTHERS))
def _reduce(node: ShapeNode) -> Tensor:
    data, axes = node.tensor(0), given_axes(node)
    if not axes and node.attribute("noop_with_empty_axes", 0):
        return Tensor(data.dtype, data.shape)
    if not axes and not node.attribute("keepdims", 1) and data.shape is None:
        return Tensor(data.dtype, ())
    source = node.shape(0)
    if not source:  # onnxruntime takes an axis even for a scalar
        axes = None
    if axes and None in axes:
        return _along_unknown_axes(node, source, len(axes))
    chosen = {node.axis(axis or 0, len(source)) for axis in axes or range(len(source))}
    shape = _reduced(node, source, chosen)
    op = _FOLDS.get(node.step.op_type)
    if not (op and data.dtype in FOLLOWED and static_count(shape) == 1 and data.elements):
        return Tensor(data.dtype, shape)
    if data.dtype in FLOATS and op in ("Add", "Mul") and len(data.elements) > 2:
        return Tensor(data.dtype, shape)  # the order of the roundings is the runtime's choice
    total = reduce(lambda a, b: combine(node.facts, op, a, b, data.dtype), data.elements)
    return Tensor(data.dtype, shape, (fit(total, data.dtype),))


def _along_unknown_axes(node: ShapeNode, source: Shape, count: int) -> Tensor:
    dims: list[Dim | None] = [1 if dim == 1 else None for dim in source]
    if node.attribute("keepdims", 1):
        return node.output(dims)
    if count > 1:
        raise Undecidable("its axes are given at run time, and may repeat")
    return node.output((None,) * (len(source) - 1))


@shape_rule("ArgMax", "ArgMin")
def _arg_extreme(node: ShapeNode) -> Tensor:
    shape = node.shape(0)
    return Tensor(INT64, _reduced(node, shape, {node.axis(node.attribute("axis", 0), len(shape))}))
