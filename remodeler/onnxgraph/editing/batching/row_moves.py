"""Moves the rows of a tensor to another axis, and reshapes it around them."""

from __future__ import annotations

from collections.abc import Collection
from math import prod

from onnx import numpy_helper

from remodeler.dims import evaluate
from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.errors import NeedsGroups, NoRule
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand, Place, place_in, quotient
from remodeler.onnxgraph.file.protos import TensorProto
from remodeler.onnxgraph.shapes.values import Shape


def is_free(operand: Operand, place: Place) -> bool:
    """Whether the rows can get there without a copy."""
    own = operand.place
    return own is not None and own.stride(operand.shape) == place.stride(operand.shape)


def moved(build: Builder, operand: Operand, place: Place) -> Operand:
    """An operand that has no rows is repeated for each."""
    if operand.place == place:
        return operand
    if operand.is_list:
        raise NoRule("it mixes sequences and tensors")
    if build.baked > 1 and (operand.place or place.added):
        raise NeedsGroups
    if operand.place is None:
        return _repeated(build, operand, place)
    return Operand(rearranged(build, operand, place), operand.shape, place)


def rearranged(build: Builder, operand: Operand, place: Place) -> str:
    """Where the original has several rows, `place` is an added one in the shape of one row."""
    assert operand.place is not None
    shape, name, rows = list(operand.shape), operand.name, build.rows
    if not operand.place.added:
        shape[operand.place.axis] //= build.baked
    one_row = tuple(shape)
    now, target = build.grown(operand.shape, operand.place), build.grown(one_row, place)
    old, new, total = operand.place.stride(one_row), place.stride(one_row), prod(one_row)
    if old == new:
        return build.reshape(name, now, target)
    if total == 0:
        raise NoRule("a tensor is empty")
    if (passed := quotient(new, old)) is not None:
        blocks = (old, rows, passed, total // new)
    elif (passed := quotient(old, new)) is not None:
        blocks = (new, passed, rows, total // old)
    else:
        return rearranged(build, moved(build, operand, FRONT), place)
    name = build.add("Transpose", build.reshape(name, now, blocks), perm=[0, 2, 1, 3])
    return build.reshape(name, (blocks[0], blocks[2], blocks[1], blocks[3]), target)


def _repeated(build: Builder, operand: Operand, place: Place) -> Operand:
    shape, axis = operand.shape, place.axis
    if place.added:
        before, after = shape[:axis], shape[axis:]
    else:
        inner = shape[axis] // (place.outer * build.baked)
        before = shape[:axis] if place.outer == 1 else (*shape[:axis], place.outer)
        after = shape[axis + 1 :] if inner == 1 else (inner, *shape[axis + 1 :])
    name = build.reshape(operand.name, shape, (*before, build.baked, *after))
    is_alike = rows_are_alike(build, operand, place)
    if is_alike is False:
        raise NeedsGroups
    if is_alike:
        if build.baked > 1:
            name = build.add("Gather", name, build.constant([0]), axis=len(before))
        name = build.add(
            "Expand" if build.opset >= 8 else "Tile", name, _counts(build, before, after)
        )
    else:
        name = _cycled(build, name, before, after)
    name = build.reshape(name, (*before, build.rows, *after), build.grown(shape, place))
    return Operand(name, shape, place)


def _counts(build: Builder, before: Shape, after: Shape) -> str:
    return build.vector([*[1] * len(before), build.count(), *[1] * len(after)])


def _cycled(build: Builder, name: str, before: Shape, after: Shape) -> str:
    """Each row gets what its slot has in the original, so the slots need not be alike."""
    if build.opset >= 11:
        slots = build.add("Mod", build.row_numbers(), build.constant(build.baked))
        return build.add("Gather", name, slots, axis=len(before))
    name = build.add("Tile", name, _counts(build, before, after))
    name = build.pin(name, (*before, build.baked, build.rows, *after))
    return build.add("Gather", name, build.constant(0), axis=len(before))


def rows_are_alike(build: Builder, operand: Operand, place: Place) -> bool | None:
    """Whether one row may stand for those of a value that does not depend on the batch.

    None for a constant that is computed, or not loaded.
    """
    shared = build.shared
    tensor = shared.tensor(operand.name)
    if build.baked == 1:
        return True
    if tensor is None or tensor.data_location == TensorProto.EXTERNAL:
        return False if operand.name in shared.from_inputs else None
    try:
        array = numpy_helper.to_array(tensor)
    except ValueError:
        return None
    blocks = array.reshape(evaluate(place.stride(array.shape), {}), build.baked, -1)
    return all(blocks[:, row].tobytes() == blocks[:, 0].tobytes() for row in range(build.baked))


def reshaped(build: Builder, operand: Operand, shape: Shape) -> Operand:
    """What the original would get from a Reshape."""
    if shape == operand.shape:
        return operand
    place = None
    if operand.place:
        place = place_in(shape, operand.place.stride(operand.shape), build.baked)
        if place is None:
            operand = moved(build, operand, FRONT)
            place = Place(0) if shape else FRONT
    now = build.grown(operand.shape, operand.place)
    return Operand(build.reshape(operand.name, now, build.grown(shape, place)), shape, place)


def squeezed(build: Builder, operand: Operand, shape: Shape, axes: Collection[int]) -> Operand:
    """Without these axes of 1. Rows that lose theirs do not take over another such axis."""
    result, old = reshaped(build, operand, shape), operand.place
    if not (old and (old.added or old.axis in axes) and result.place and shape):
        return result
    place = Place(old.axis - sum(axis < old.axis for axis in axes), added=True)
    is_strange = not result.place.added and shape[result.place.axis] == 1
    return moved(build, result, place) if is_strange and is_free(result, place) else result


def padded(build: Builder, operand: Operand, rank: int) -> Operand:
    """With the leading ones that broadcasting implies."""
    missing, place = rank - len(operand.shape), operand.place
    if missing <= 0:
        return operand
    shape = (1,) * missing + operand.shape
    place = place and Place(place.axis + missing, place.outer, place.added)
    now = build.grown(operand.shape, operand.place)
    return Operand(build.reshape(operand.name, now, build.grown(shape, place)), shape, place)
