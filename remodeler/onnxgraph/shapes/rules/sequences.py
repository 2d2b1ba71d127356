"""Sequences and optionals."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import BOOL, FLOAT, INT64
from remodeler.onnxgraph.shapes.errors import Conflict, Undecidable
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.rules.joining import concatenated, pieces
from remodeler.onnxgraph.shapes.rules.reshaping import reshaped
from remodeler.onnxgraph.shapes.typeprotos import read_type
from remodeler.onnxgraph.shapes.values import (
    MAX_COMPUTED,
    Maybe,
    Tensor,
    TensorList,
    Value,
    common_shape,
)


def _sequence(node: ShapeNode) -> TensorList:
    value = node.value(0)
    if not isinstance(value, TensorList):
        raise Undecidable(f"`{node.step.inputs[0]}` is not known to be a sequence of tensors")
    return value


def _position(node: ShapeNode, index: int, length: int, default: int) -> int | None:
    """The position input, counted from the front; None where it is given at run time."""
    position = node.scalar(index) if node.has(index) else default
    if not isinstance(position, int):
        return None
    if not -length <= position <= default:
        raise Conflict(f"position {position} is out of range for {length} tensors")
    return position + length if position < 0 else position


def _grown(length: Dim | None, change: int) -> Dim | None:
    return None if length is None else length + change


@shape_rule("SequenceEmpty")
def _empty(node: ShapeNode) -> TensorList:
    return TensorList.of(node.attribute("dtype", FLOAT), ())


@shape_rule("SequenceConstruct")
def _construct(node: ShapeNode) -> TensorList:
    return TensorList.of(node.dtype(0), tuple(node.tensors()))


@shape_rule("SequenceInsert")
def _insert(node: ShapeNode) -> TensorList:
    sequence, added = _sequence(node), node.tensor(1)
    items = sequence.items
    if items is not None and len(items) < MAX_COMPUTED:
        at = _position(node, 2, len(items), len(items))
        if at is not None:
            return TensorList.of(sequence.dtype, (*items[:at], added, *items[at:]))
    shape = added.shape if sequence.length == 0 else common_shape(sequence.shape, added.shape)
    return TensorList(sequence.dtype, shape, _grown(sequence.length, 1))


@shape_rule("SequenceErase")
def _erase(node: ShapeNode) -> TensorList:
    sequence = _sequence(node)
    items = sequence.items
    if items and (at := _position(node, 1, len(items), len(items) - 1)) is not None:
        return TensorList.of(sequence.dtype, items[:at] + items[at + 1 :])
    return TensorList(sequence.dtype, sequence.shape, _grown(sequence.length, -1))


@shape_rule("SequenceAt")
def _at(node: ShapeNode) -> Tensor:
    sequence = _sequence(node)
    items = sequence.items
    if items and (at := _position(node, 1, len(items), len(items) - 1)) is not None:
        return items[at]
    return Tensor(sequence.dtype, sequence.shape)


@shape_rule("SequenceLength")
def _length(node: ShapeNode) -> Tensor:
    sequence = node.value(0)
    length = sequence.length if isinstance(sequence, TensorList) else None
    return Tensor(INT64, (), None if length is None else (length,))


@shape_rule("SplitToSequence")
def _split(node: ShapeNode) -> TensorList:
    shape, dtype = node.shape(0), node.dtype(0)
    axis = node.axis(node.attribute("axis", 0), len(shape))
    total = node.facts.simplify(shape[axis])

    def uniform(size: tuple[Dim | None, ...], length: Dim | None) -> TensorList:
        return TensorList(dtype, (*shape[:axis], *size, *shape[axis + 1 :]), length)

    if not node.has(1):
        return uniform((1,) if node.attribute("keepdims", 1) else (), total)
    split = node.tensor(1)
    if split.shape is None or split.elements is None:
        return uniform((None,), split.shape[0] if split.shape else None)
    sizes = [node.size(element) for element in split.elements]
    if not split.shape:
        (chunk,) = sizes
        count = (total + chunk - 1) // chunk
        if not (isinstance(count, int) and 0 < count <= MAX_COMPUTED):
            return uniform((chunk if node.facts.simplify(total % chunk) == 0 else None,), count)
        sizes = [chunk] * (count - 1) + [total - chunk * (count - 1)]
    return TensorList.of(dtype, tuple(pieces(node, axis, sizes)))


@shape_rule("ConcatFromSequence")
def _concat(node: ShapeNode) -> Tensor:
    sequence, axis = _sequence(node), node.attribute("axis")
    stacks = node.attribute("new_axis", 0)
    if sequence.shape is None:
        raise Undecidable("the rank of the tensors in the sequence is unknown")
    axis = node.axis(axis, len(sequence.shape) + stacks)
    if sequence.items:
        items = sequence.items
        if stacks:
            shapes = [item.shape or () for item in items]
            items = tuple(
                reshaped(t, (*s[:axis], 1, *s[axis:])) for t, s in zip(items, shapes, strict=True)
            )
        return concatenated(node, items, axis)
    dims = list(sequence.shape)
    if stacks:
        dims.insert(axis, 1)
    size, length = dims[axis], sequence.length
    dims[axis] = None if size is None or length is None else size * length
    return Tensor(sequence.dtype, tuple(dims))


@shape_rule("Optional")
def _optional(node: ShapeNode) -> Maybe:
    return Maybe(
        node.value(0) if node.has(0) else read_type(node.attribute("type"), lambda _: None)
    )


@shape_rule("OptionalGetElement")
def _get_element(node: ShapeNode) -> Value:
    value = node.value(0)
    return value.content if isinstance(value, Maybe) else value


@shape_rule("OptionalHasElement")
def _has_element(node: ShapeNode) -> Tensor:
    return Tensor(BOOL, ())
