"""Reductions, running sums and selection by rank."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.algebra import Reduction

_DIRECT: dict[str, Reduction] = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceProd": "prod",
    "ReduceMax": "max",
    "ReduceMin": "min",
}
_LIMITS = "axes that are not constants"


def _axes(node: SourceNode) -> list[int]:
    if axes := node.numbers(1, "axes"):
        return sorted({node.axis(axis) for axis in axes})
    return [] if node.attribute("noop_with_empty_axes", 0) else list(range(node[0].rank))


def _finished(node: SourceNode, y: Tensor, axes: list[int]) -> Tensor:
    return y if node.attribute("keepdims", 1) else node.build.squeeze(y, *axes)


@lowers(*_DIRECT, limits=_LIMITS)
def _direct(node: SourceNode) -> Tensor:
    axes = _axes(node)
    return _finished(node, node.build.reduce(_DIRECT[node.op_type], node[0], axes), axes)


@lowers("ReduceL1", "ReduceSumSquare", limits=_LIMITS)
def _sum_of_terms(node: SourceNode) -> Tensor:
    build, x, axes = node.build, node[0], _axes(node)
    terms = build.unary("abs", x) if node.op_type == "ReduceL1" else build.mul(x, x)
    return _finished(node, build.reduce("sum", terms, axes), axes)


@lowers("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", limits=_LIMITS)
def _function_of_sum(node: SourceNode) -> Tensor:
    build, axes = node.build, _axes(node)
    x = build.widened(node[0])
    if node.op_type == "ReduceL2":
        y = build.unary("sqrt", build.reduce("sum", build.mul(x, x), axes))
    elif node.op_type == "ReduceLogSum":
        y = build.unary("log", build.reduce("sum", x, axes))
    else:
        peak = build.reduce("max", x, axes)
        is_finite = build.binary("less", build.unary("abs", peak), float("inf"))
        peak = build.select(is_finite, peak, 0)
        total = build.reduce("sum", build.unary("exp", build.sub(x, peak)), axes)
        y = build.add(build.unary("log", total), peak)
    return _finished(node, build.cast(y, node[0].dtype), axes)


@lowers("ArgMax", "ArgMin")
def _arg_extreme(node: SourceNode) -> Tensor:
    build, x, axis = node.build, node[0], node.axis(node.attribute("axis", 0))
    function: Reduction = "argmax" if node.op_type == "ArgMax" else "argmin"
    if node.attribute("select_last_index", 0):
        from_end = build.reduce(function, build.flip(x, axis), [axis])
        return _finished(node, build.sub(build.scalar(x.shape[axis] - 1), from_end), [axis])
    return _finished(node, build.reduce(function, x, [axis]), [axis])


@lowers("CumSum", limits="an axis that is not a constant")
def _cum_sum(node: SourceNode) -> Tensor:
    build, x, axis = node.build, node[0], node.axis(node.numbers(1)[0])
    if node.attribute("reverse", 0):
        x = build.flip(x, axis)
    if node.attribute("exclusive", 0):
        shifted = build.pad(x, [int(i == axis) for i in range(x.rank)], [0] * x.rank)
        x = build.slice(shifted, axis, 0, x.shape[axis])
    y = build.emit(ops.CumSum(axis), x)
    return build.flip(y, axis) if node.attribute("reverse", 0) else y


@lowers("TopK")
def _top_k(node: SourceNode) -> tuple[Tensor, ...]:
    axis, (count,) = node.axis(node.attribute("axis", -1)), node.dims(1, "k")
    op = ops.TopK(axis, count, bool(node.attribute("largest", 1)))
    return node.build.node(op, node[0]).outputs
