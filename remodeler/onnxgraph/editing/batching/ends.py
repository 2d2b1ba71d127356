"""Builds the inputs and outputs of the batched graph."""

from __future__ import annotations

from remodeler.dims import Dim, symbol
from remodeler.model.source import ONLY_THE_BATCH
from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.errors import NeedsGroups, NoRule
from remodeler.onnxgraph.editing.batching.inputs import BATCH
from remodeler.onnxgraph.editing.batching.layout import OutputRows
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand, Place
from remodeler.onnxgraph.editing.batching.row_moves import (
    is_free,
    moved,
    rearranged,
    rows_are_alike,
)
from remodeler.onnxgraph.shapes.values import Shape

GROUPS = symbol("number of groups")


class Rows:
    """Each row of the batch is a row of the original."""

    count: Dim = symbol(BATCH)

    def __init__(self, baked: int) -> None:
        self.baked = baked
        self._inputs: set[tuple[Shape, int]] = set()

    def enter(self, build: Builder, name: str, shape: Shape, axis: int) -> Operand:
        build.learn(name, (*shape[:axis], symbol(BATCH), *shape[axis + 1 :]), None)
        self._inputs.add((shape, axis))
        return Operand(name, shape, Place(axis))

    def leave(self, build: Builder, output: Operand) -> tuple[str, OutputRows]:
        place, shape = output.place, output.shape
        for axis in self._candidates(output):
            can_lead = self.baked == 1 or (
                not place and rows_are_alike(build, output, Place(0)) is not False
            )
            if is_free(output, Place(axis)) or (axis == 0 and can_lead):
                return moved(build, output, Place(axis)).name, OutputRows(axis)
        if place is None:
            rows = build.reshape(output.name, shape, (1, *shape))
            sizes = build.vector([build.count(), *[1] * len(shape)])
            return build.add("Expand", rows, sizes), OutputRows(None, gained=True)
        if self.baked == 1:
            return moved(build, output, FRONT).name, OutputRows(None, gained=True)
        if not isinstance(place.outer, int):
            raise NeedsGroups
        return rearranged(build, output, FRONT), OutputRows(place.axis, place.outer, gained=True)

    def _candidates(self, output: Operand) -> list[int]:
        """The axes of the batch's size: first that of an input of this shape, then the rows'."""
        shape, place = output.shape, output.place
        axes = [axis for axis, dim in enumerate(shape) if dim == self.baked]
        if place is None:
            return [axis for axis in axes if axis == 0]
        like = [a for a in axes if (shape, a) in self._inputs and is_free(output, Place(a))]
        usual = {axis for _, axis in self._inputs}
        return sorted(axes, key=lambda a: (a not in like, Place(a) != place, a not in usual))


class Groups:
    """The original runs on groups of its own number of rows, and each counts as one row inside.

    The last group is filled with rows from the start.
    """

    count: Dim = GROUPS

    def __init__(self, size: int) -> None:
        self.baked, self._size = 1, size
        self._batch = self._slots = ""

    def enter(self, build: Builder, name: str, shape: Shape, axis: int) -> Operand:
        if not self._batch:
            self._batch = groups = build.element(build.add("Shape", name), axis)
            groups = build.add("Add", groups, build.constant([self._size - 1]))
            groups = build.add("Div", groups, build.constant([self._size]))
            build.learn_element(GROUPS, groups, 0)
            slots = build.row_numbers(build.times(groups, self._size))
            self._slots = build.arithmetic("Mod", slots, build.scalar(self._batch))
        return Operand(build.add("Gather", name, self._slots, axis=axis), shape, Place(axis))

    def leave(self, build: Builder, output: Operand) -> tuple[str, OutputRows]:
        axes = [axis for axis, dim in enumerate(output.shape) if dim == self._size]
        if not axes:
            raise NoRule(
                f"it has no axis for the {self._size} rows of the batch. "
                f"If they are no batch: {ONLY_THE_BATCH}"
            )
        axis = min(axes, key=lambda axis: Place(axis) != output.place)
        rows = build.row_numbers(self._batch)
        name = moved(build, output, Place(axis)).name
        return build.add("Gather", name, rows, axis=axis), OutputRows(axis)
