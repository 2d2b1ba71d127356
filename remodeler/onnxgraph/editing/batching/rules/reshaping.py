"""Ops that arrange or repeat elements, and those that read a shape."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from remodeler.onnxgraph.editing.batching.builder import Size
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.lanes import Seating, beside, seat
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand, Place
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import (
    is_free,
    moved,
    padded,
    reshaped,
    squeezed,
)


@batch_rule("Shape")
def _shape(node: BatchNode) -> Operand:
    """The original's shape, so that all arithmetic on it keeps its value."""
    dims = node.operand(0).shape[node.attribute("start", 0) : node.attribute("end")]
    return Operand(node.build.vector([node.build.size(dim) for dim in dims]), (len(dims),))


@batch_rule("Size")
def _size(node: BatchNode) -> Operand:
    return Operand(node.build.scalar(node.build.size(prod(node.operand(0).shape))), ())


@batch_rule("Reshape")
def _reshape(node: BatchNode) -> Operand | Sequence[Operand]:
    node.sizes(1)
    try:
        return reshaped(node.build, node.operand(0), node.result_shape())
    except NoRule:  # a size is known only to the node, and its 0 and -1 keep their meaning so
        data = moved(node.build, node.operand(0), FRONT)
        sizes = node.build.vector([node.build.count(), node.operand(1).name])
        return node.results(node.emit([data.name, sizes]), [FRONT])


@batch_rule("Flatten")
def _flatten(node: BatchNode) -> Operand | Sequence[Operand]:
    if node.operand(0).place == Place(0) and node.axis(1) > 0:
        return node.results(node.emit(node.names()), [Place(0)])
    return reshaped(node.build, node.operand(0), node.result_shape())


@batch_rule("Squeeze")
def _squeeze(node: BatchNode) -> Operand | Sequence[Operand]:
    data, shape = node.operand(0), node.result_shape()
    place, axes = data.place, [axis % len(data.shape) for axis in _constant_axes(node)]
    if not axes or not place or place.added or place.axis in axes:
        return squeezed(node.build, data, shape, axes)
    axis = place.axis - sum(axis < place.axis for axis in axes)
    return node.results(node.emit(node.names()), [Place(axis, place.outer)])


@batch_rule("Unsqueeze")
def _unsqueeze(node: BatchNode) -> Operand | Sequence[Operand]:
    data, shape = node.operand(0), node.result_shape()
    place, axes = data.place, [axis % len(shape) for axis in _constant_axes(node)]
    # Rows that share an axis, or have lost theirs, take one of the new ones where they can.
    if not axes or not place or place.added or data.shape[place.axis] != node.build.baked:
        result = reshaped(node.build, data, shape)
        is_back = (
            place and place.added and place.axis in axes and is_free(result, Place(place.axis))
        )
        return moved(node.build, result, Place(place.axis)) if place and is_back else result
    old_axes = [axis for axis in range(len(shape)) if axis not in axes]
    return node.results(node.emit(node.names()), [Place(old_axes[place.axis])])


def _constant_axes(node: BatchNode) -> list[int]:
    node.require_shared(1)
    try:
        return node.ints(1, "axes") or []
    except NoRule:
        return []


@batch_rule("Transpose")
def _transpose(node: BatchNode) -> Operand | Sequence[Operand]:
    data = node.operand(0)
    assert data.place
    place, order = data.place, node.attribute("perm") or list(reversed(range(len(data.shape))))
    if not place.added:
        return node.results(node.emit([data.name]), [Place(order.index(place.axis), place.outer)])
    return node.results(
        node.emit([data.name], perm=[place.axis, *map(place.shifted, order)]), [FRONT]
    )


def at_lane(seating: Seating, sizes: Sequence[Size], size: Size) -> list[Size]:
    """A number for each axis of the first input, with `size` for the axis of the rows."""
    axis = seating.lane.inputs[0]
    return [*sizes[:axis], size, *sizes[axis + (not seating.lane.added) :]]


@batch_rule("Expand")
def _expand(node: BatchNode) -> Operand | Sequence[Operand]:
    shape, sizes = node.result_shape(), node.sizes(1)
    data = padded(node.build, node.operand(0), len(shape))
    if data.shape == shape:
        return data
    busy = [axis for axis, dim in enumerate(shape) if dim != data.shape[axis]]
    seating = seat(node.build, [data], beside(data, busy))
    sizes = at_lane(seating, [1] * (len(shape) - len(sizes)) + sizes, 1)
    return node.run(seating._replace(names=[*seating.names, node.build.vector(sizes)]))


@batch_rule("Tile")
def _tile(node: BatchNode) -> list[Operand]:
    repeats = node.sizes(1)
    seating = node.seat(beside(node.operand(0), [i for i, n in enumerate(repeats) if n != 1]))
    seating.names[1] = node.build.vector(at_lane(seating, repeats, 1))
    return node.run(seating)
