"""Batches the Gather and Scatter ops. An index always picks from its own row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.lanes import Lane, beside, positions
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import moved, reshaped, squeezed
from remodeler.onnxgraph.shapes.values import Tensor


@batch_rule("Gather")
def _gather(node: BatchNode) -> Operand | Sequence[Operand]:
    data, indices, axis = node.operand(0), node.operand(1), node.axis(0)
    if data.place and indices.place:
        return _gather_in_rows(node, data, indices, axis)
    if indices.place:
        seating = node.seat(beside(indices, (), [1]))
        lane = seating.lane._replace(outputs=[axis + seating.lane.outputs[0]])
        return node.run(seating._replace(lane=lane))
    if _takes_all(node, axis):  # `x[0]`, at a batch of 1
        return squeezed(node.build, data, node.result_shape(), [] if indices.shape else [axis])
    seating = node.seat(beside(data, [axis]))
    own = seating.lane.outputs[0]
    lane = seating.lane._replace(outputs=[own + (len(indices.shape) - 1) * (own > axis)])
    return node.run(seating._replace(lane=lane), axis=seating.shifted(axis))


def _takes_all(node: BatchNode, axis: int) -> bool:
    indices = node.scope.shapes[node.step.inputs[1]]
    is_first = isinstance(indices, Tensor) and indices.elements in ((0,), (-1,))
    return is_first and node.operand(0).shape[axis] == 1


def _gather_in_rows(node: BatchNode, data: Operand, indices: Operand, axis: int) -> Operand:
    build, count = node.build, prod(indices.shape)
    before, after = prod(data.shape[:axis]), prod(data.shape[axis + 1 :])
    data = moved(build, reshaped(build, data, (before, data.shape[axis], after)), FRONT)
    indices = moved(build, reshaped(build, indices, (1, count, 1)), FRONT)
    sizes = build.vector([1, build.size(before), 1, build.size(after)])
    name = build.add("GatherElements", data.name, build.add("Expand", indices.name, sizes), axis=2)
    return reshaped(build, Operand(name, (before, count, after), FRONT), node.result_shape())


@batch_rule("GatherElements ScatterElements Scatter")
def _by_elements(node: BatchNode) -> list[Operand]:
    axis, indices = node.axis(0), range(len(node.step.inputs))
    seating = node.seat(beside(node.operand(next(filter(node.varies, indices))), [axis], indices))
    return node.run(seating, axis=seating.shifted(axis))


@batch_rule("Compress")
def _compress(node: BatchNode) -> list[Operand]:
    if node.attribute("axis") is None:
        raise NoRule("it has no axis")
    seating = node.seat(beside(node.operand(0), [node.axis(0)]))
    return node.run(seating, axis=seating.shifted(node.axis(0)))


@batch_rule("OneHot")
def _one_hot(node: BatchNode) -> list[Operand]:
    indices = node.operand(0)
    axis, seating = node.axis(-1, len(indices.shape) + 1), node.seat(beside(indices, ()))
    own = seating.lane.outputs[0]
    is_after = axis < own + (not seating.lane.added)
    lane = seating.lane._replace(outputs=[own + is_after])
    return node.run(seating._replace(lane=lane), axis=axis + (lane.added and not is_after))


def _depth(node: BatchNode) -> int:
    """How many axes an index of GatherND or ScatterND names."""
    depth = node.operand(1).shape[-1]
    if not isinstance(depth, int):
        raise NoRule("the length of its indices is not a constant")
    return depth


def _slices(node: BatchNode, first: int) -> Iterator[tuple[int, int, bool]]:
    """The positions within the slices that are picked: in the data, and among the slices."""
    data, picks = node.operand(0), len(node.operand(1).shape) - 1
    for axis, added in positions(len(data.shape), data.place):
        if axis >= first:
            yield axis, picks + axis - first, added


@batch_rule("GatherND")
def _gather_nd(node: BatchNode) -> list[Operand]:
    indices, shared = node.operand(1), node.attribute("batch_dims", 0)
    lanes = [Lane({0: axis, 1: axis}, [axis]) for axis in range(shared)]
    lanes += [Lane({0: a}, [b], added) for a, b, added in _slices(node, shared + _depth(node))]
    lanes += [
        Lane({1: axis}, [axis], added)
        for axis, added in positions(len(indices.shape) - 1, None)
        if axis >= shared
    ]
    leading = Lane({0: 0, 1: 0}, [0], added=True)
    seating = node.seat([*lanes, leading] if node.build.opset >= 12 else lanes)
    return (
        node.run(seating, batch_dims=shared + 1) if seating.lane is leading else node.run(seating)
    )


@batch_rule("ScatterND")
def _scatter_nd(node: BatchNode) -> list[Operand]:
    build, depth = node.build, _depth(node)
    if not node.varies(1):
        return node.along(*(Lane({0: a, 2: b}, [a], new) for a, b, new in _slices(node, depth)))
    data, indices, updates = (moved(build, node.operand(index), FRONT) for index in range(3))
    picks = indices.shape[:-1]
    rows = build.reshape(
        build.row_numbers(), (build.rows,), (build.rows, *[1] * len(indices.shape))
    )
    rows = build.add("Expand", rows, build.vector([1, *map(build.size, picks), 1]))
    with_rows = build.add("Concat", rows, indices.name, axis=len(indices.shape))
    return node.results(node.emit([data.name, with_rows, updates.name]), [FRONT])
