"""Rearranges the elements of small tensors, which are flat tuples in row-major order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import cast

from remodeler.onnxgraph.shapes.values import Elements, Shape


def _sizes(shape: Shape) -> tuple[int, ...]:
    return cast(tuple[int, ...], shape)  # a tensor with elements has no symbols in its shape


def _strides(shape: Shape) -> list[int]:
    return [prod(_sizes(shape)[axis + 1 :]) for axis in range(len(shape))]


def _strided(elements: Elements, axes: Iterable[tuple[int, int]]) -> Elements:
    offsets = [0]
    for size, stride in axes:
        offsets = [offset + step * stride for offset in offsets for step in range(size)]
    return tuple([elements[offset] for offset in offsets])


def take(elements: Elements, shape: Shape, axis: int, indices: Sequence[int]) -> Elements:
    if len(shape) == 1:
        return tuple([elements[index] for index in indices])
    sizes = _sizes(shape)
    inner = prod(sizes[axis + 1 :])
    rows = [outer * sizes[axis] + i for outer in range(prod(sizes[:axis])) for i in indices]
    return tuple([e for row in rows for e in elements[row * inner : (row + 1) * inner]])


def transpose(elements: Elements, shape: Shape, order: Sequence[int]) -> Elements:
    strides = _strides(shape)
    return _strided(elements, [(_sizes(shape)[axis], strides[axis]) for axis in order])


def expand(elements: Elements, shape: Shape, target: Shape) -> Elements:
    if len(elements) == 1:
        return elements * prod(_sizes(target))
    if shape == target:
        return elements
    shape = (1,) * (len(target) - len(shape)) + shape
    strides = [0 if size == 1 else s for size, s in zip(shape, _strides(shape), strict=True)]
    return _strided(elements, zip(_sizes(target), strides, strict=True))


def concatenate(parts: Sequence[Elements], leading: Shape) -> Elements:
    """Join along the axis that comes after the dims `leading`."""
    rows = prod(_sizes(leading))
    joined: Elements = ()
    for row in range(rows):
        for part in parts:
            width = len(part) // rows
            joined += part[row * width : (row + 1) * width]
    return joined
