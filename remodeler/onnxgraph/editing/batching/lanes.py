"""Lanes: the axes along which an op treats every entry alike, and on its own.

Rows may lie along any lane of an op, which then needs no change. A rule lists its op's lanes, and
the one that takes the least copying is used.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from remodeler.dims import Dim
from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.places import Operand, Place, place_on
from remodeler.onnxgraph.editing.batching.row_moves import is_free, moved

_TYPICAL_SIZE = 64  # stands for a dynamic size where costs are compared


class Lane(NamedTuple):
    inputs: Mapping[int, int]  # its axis in each input that has it
    outputs: Sequence[int]  # its axis in each output
    added: bool = False  # it is a new axis, before those
    broadcasts: Collection[int] = ()  # the inputs that may have size 1 along it


class Seating(NamedTuple):
    """The inputs of a node, with their rows along one lane."""

    names: list[str]
    lane: Lane
    outer: Dim

    def place(self, axis: int) -> Place:
        return Place(axis, self.outer, self.lane.added)

    def shifted(self, axis: int, index: int = 0) -> int:
        """Where an input's axis is now."""
        return self.place(self.lane.inputs[index]).shifted(axis)


def seat(build: Builder, operands: Sequence[Operand | None], lanes: Iterable[Lane]) -> Seating:
    present = {index: operand for index, operand in enumerate(operands) if operand}
    best: tuple[tuple[int, int], Lane, Dim] | None = None
    for lane in lanes:
        for outer in _outers(build, present, lane):
            cost = _cost(present, lane, outer)
            if best is None or cost < best[0]:
                best = cost, lane, outer
        if best and best[0] == (0, 0):
            break
    if best is None:
        raise NoRule("a weight or a setting of it differs between rows")
    _, lane, outer = best
    names = [operand.name if operand else "" for operand in operands]
    for index, axis in lane.inputs.items():
        if operand := present.get(index):
            if not _is_broadcast(operand, index, lane):
                names[index] = moved(build, operand, Place(axis, outer, lane.added)).name
            elif lane.added and axis > 0 and set(operand.shape[:axis]) != {1}:
                shape = (*operand.shape[:axis], 1, *operand.shape[axis:])
                names[index] = build.reshape(operand.name, operand.shape, shape)
    return Seating(names, lane, outer)


def _is_broadcast(operand: Operand, index: int, lane: Lane) -> bool:
    may = operand.place is None and index in lane.broadcasts
    return may and (lane.added or operand.shape[lane.inputs[index]] == 1)


def _outers(build: Builder, operands: Mapping[int, Operand], lane: Lane) -> list[Dim]:
    """The ways in which the rows may lie along the lane: none, if it does not fit the operands."""
    if any(operand.place and index not in lane.inputs for index, operand in operands.items()):
        return []
    if lane.added:
        return [1] if build.baked == 1 else []
    riders = [
        (operand, lane.inputs[index])
        for index, operand in operands.items()
        if index in lane.inputs and not _is_broadcast(operand, index, lane)
    ]
    if any(axis >= len(operand.shape) for operand, axis in riders):
        return []
    if len({operand.shape[axis] for operand, axis in riders}) > 1:
        return []
    places = [
        place_on(operand.shape, axis, operand.place.stride(operand.shape), build.baked)
        for operand, axis in riders
        if operand.place
    ]
    return list(dict.fromkeys(place.outer for place in places if place)) or [1]


def _cost(operands: Mapping[int, Operand], lane: Lane, outer: Dim) -> tuple[int, int]:
    """The elements that are copied, and the nodes that it takes."""
    copied = changed = 0
    for index, axis in lane.inputs.items():
        operand, place = operands.get(index), Place(axis, outer, lane.added)
        if operand and operand.place != place and not _is_broadcast(operand, index, lane):
            changed += 1
            if not is_free(operand, place):
                copied += prod(d if isinstance(d, int) else _TYPICAL_SIZE for d in operand.shape)
    return copied, changed


def positions(rank: int, first: Place | None) -> Iterator[tuple[int, bool]]:
    """Each axis of a tensor, and each place for an added one. `first` most often costs nothing."""
    if first:
        yield first.axis, first.added
    yield from ((axis, False) for axis in range(rank))
    yield from ((axis, True) for axis in range(rank + 1))


def beside(
    data: Operand, busy: Collection[int], inputs: Iterable[int] = (0,), outputs: int = 1
) -> Iterator[Lane]:
    """The lanes of an op that takes any rank, keeps it, and works along the `busy` axes."""
    inputs = list(inputs)

    def strangeness(position: tuple[int, bool]) -> int:
        """Rows that settled on another axis of 1, such as a lone channel, would leave on it."""
        axis, added = position
        if data.place and axis == data.place.axis:
            return 0
        return 1 + (not added and data.shape[axis] == 1)

    for axis, added in sorted(positions(len(data.shape), data.place), key=strangeness):
        if added or axis not in busy:
            yield Lane(dict.fromkeys(inputs, axis), [axis] * outputs, added)


def broadcasting(ranks: Mapping[int, int], rank: int, axis: int, added: bool) -> Lane:
    """The lane at this axis of a result, for inputs of these ranks that line up at the right."""
    axes = {index: axis - (rank - own) for index, own in ranks.items()}
    return Lane({index: own for index, own in axes.items() if own >= 0}, [axis], added, ranks)
