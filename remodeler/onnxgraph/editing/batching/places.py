"""Describes where the rows of a batch lie in a tensor."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from remodeler.dims import Dim
from remodeler.onnxgraph.shapes.values import Shape


@dataclass(frozen=True, slots=True)
class Place:
    """The original's `axis` is read as `(outer, rows, the rest)`, and grows with the rows.

    An `added` place is an axis of its own, which stands before the original's `axis`.
    """

    axis: int
    outer: Dim = 1
    added: bool = False

    def shifted(self, axis: int) -> int:
        """Where the original's axis is now."""
        return axis + (self.added and axis >= self.axis)

    def stride(self, shape: Shape) -> Dim:
        """How many blocks of rows there are in memory. A reshape cannot change it."""
        return prod(shape[: self.axis]) * self.outer


FRONT = Place(0, added=True)
ITEMS = Place(-1)  # of a sequence that has one item for each row


class Operand(NamedTuple):
    """A value of the original, as the new graph holds it."""

    name: str
    shape: Shape  # in the original
    place: Place | None = None  # None where it is the same for all rows
    is_list: bool = False  # a sequence, whose tensors all have this place


def quotient(dim: Dim, divisor: Dim) -> Dim | None:
    """None unless the division is exact at every size."""
    if divisor == 0:
        return None
    result = dim // divisor
    return result if result * divisor == dim else None


def place_on(shape: Shape, axis: int, stride: Dim, baked: int) -> Place | None:
    """The place on this axis that the same memory has under this shape, if there is one."""
    outer = quotient(stride, prod(shape[:axis]))
    if outer is None or quotient(shape[axis], outer * baked) is None:
        return None
    return Place(axis, outer)


def place_in(shape: Shape, stride: Dim, baked: int) -> Place | None:
    """The best of them: an axis that holds only the rows, or else one that begins with them."""
    found = [place_on(shape, axis, stride, baked) for axis in range(len(shape))]
    places = [place for place in found if place]
    return min(places, key=lambda p: (shape[p.axis] != baked, p.outer != 1), default=None)
