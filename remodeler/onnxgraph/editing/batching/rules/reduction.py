"""Ops that combine the entries along some axes. The rows are kept off those."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.lanes import Lane, Seating, beside, positions
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import Operand
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.shapes.registry import MICROSOFT


def _apart(
    node: BatchNode, axes: Collection[int], outputs: int = 1, drops: bool = False
) -> Seating:
    node.require_rows_apart(axes)
    seating = node.seat(beside(node.operand(0), axes, outputs=outputs))
    if not drops:
        return seating
    axis = seating.lane.outputs[0]
    lane = seating.lane._replace(outputs=[axis - sum(each < axis for each in axes)])
    return seating._replace(lane=lane)


def before(node: BatchNode, end: int, inputs: Iterable[int] = (0,), outputs: int = 1) -> Seating:
    """For an op that works on all axes from `end` on, and takes any number before them."""
    data, inputs = node.operand(0), list(inputs)
    return node.seat(
        Lane(dict.fromkeys(inputs, axis), [axis] * outputs, added)
        for axis, added in positions(len(data.shape), data.place)
        if axis < end + added
    )


@batch_rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
def _reduce(node: BatchNode) -> list[Operand]:
    rank, given = len(node.operand(0).shape), node.ints(1, "axes")
    if not given and node.attribute("noop_with_empty_axes", 0):
        return node.run(_apart(node, ()))
    if rank == 0:
        raise NoRule("it reduces a scalar")
    axes = sorted({axis % rank for axis in given or range(rank)})
    seating = _apart(node, axes, drops=not node.attribute("keepdims", 1))
    axes = [seating.shifted(axis) for axis in axes]
    if node.build.opset < (13 if node.step.op_type == "ReduceSum" else 18):
        return node.run(seating, axes=axes)
    return node.run(seating._replace(names=[seating.names[0], node.build.constant(axes)]))


@batch_rule("ArgMax ArgMin")
def _arg_extreme(node: BatchNode) -> list[Operand]:
    axis = node.axis(0)
    seating = _apart(node, [axis], drops=not node.attribute("keepdims", 1))
    return node.run(seating, axis=seating.shifted(axis))


@batch_rule("TopK LpNormalization")
def _along_one_axis(node: BatchNode) -> list[Operand]:
    axis = node.axis(-1)
    seating = _apart(node, [axis], outputs=2)
    return node.run(seating, axis=seating.shifted(axis))


@batch_rule("Softmax LogSoftmax Hardmax")
def _softmax(node: BatchNode) -> list[Operand]:
    if node.build.opset >= 13:
        return _along_one_axis(node)
    return _over_last_axes(node, node.axis(1))


@batch_rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def _layer_norm(node: BatchNode) -> list[Operand]:
    axis = node.axis(-1)
    normalized = len(node.operand(0).shape) - axis
    if any(operand and len(operand.shape) > normalized for operand in node.operands()[1:]):
        raise NoRule("its scale has more axes than it normalizes")
    return _over_last_axes(node, axis)


def _over_last_axes(node: BatchNode, axis: int) -> list[Operand]:
    node.require_rows_apart(range(axis, len(node.operand(0).shape)))
    seating = before(node, axis, outputs=3)
    return node.run(seating, axis=seating.shifted(axis))


@batch_rule("MeanVarianceNormalization")
def _mean_variance(node: BatchNode) -> list[Operand]:
    axes = [axis % len(node.operand(0).shape) for axis in node.attribute("axes", [0, 2, 3])]
    seating = _apart(node, axes)
    return node.run(seating, axes=[seating.shifted(axis) for axis in axes])


@batch_rule("CumSum CumProd")
def _cumulative(node: BatchNode) -> list[Operand]:
    axis = (node.ints(1) or [0])[0] % len(node.operand(0).shape)
    seating = _apart(node, [axis])
    seating.names[1] = node.build.constant(seating.shifted(axis))
    return node.run(seating)


@batch_rule("Trilu Det")
@batch_rule("Inverse", MICROSOFT)
def _on_matrices(node: BatchNode) -> list[Operand]:
    return node.run(before(node, len(node.operand(0).shape) - 2))


@batch_rule("BiasGelu FastGelu", MICROSOFT)
def _with_bias(node: BatchNode) -> list[Operand]:
    return node.run(before(node, len(node.operand(0).shape) - 1))


@batch_rule("DFT")
def _fourier(node: BatchNode) -> list[Operand]:
    rank, has_input = len(node.operand(0).shape), node.build.opset >= 20
    axis = ((node.ints(2) or [-2])[0] if has_input else node.attribute("axis", 1)) % rank
    node.require_rows_apart([axis])
    seating = before(node, axis)
    if not has_input:
        return node.run(seating, axis=seating.shifted(axis))
    length = seating.names[1] if node.has(1) else ""
    names = [seating.names[0], length, node.build.constant(seating.shifted(axis))]
    return node.run(seating._replace(names=names))
