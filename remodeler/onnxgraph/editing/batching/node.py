"""Gives a batching rule its node. Shapes and axes are always the original's."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from remodeler.dims import Expr
from remodeler.model.source import ONLY_THE_BATCH
from remodeler.onnxgraph.editing.batching.builder import Size
from remodeler.onnxgraph.editing.batching.errors import CombinesRows, NoRule
from remodeler.onnxgraph.editing.batching.lanes import Lane, Seating, seat
from remodeler.onnxgraph.editing.batching.places import Operand, Place
from remodeler.onnxgraph.editing.batching.scope import BatchScope
from remodeler.onnxgraph.file.dtypes import INT64
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.shapes.values import Elements, Shape, Tensor


class BatchNode:
    def __init__(self, scope: BatchScope, step: OnnxNode) -> None:
        self.scope, self.step, self.build = scope, step, scope.build

    def has(self, index: int) -> bool:
        return index < len(self.step.inputs) and bool(self.step.inputs[index])

    def varies(self, index: int) -> bool:
        """Whether the input differs between rows."""
        return self.has(index) and self.scope.varies(self.step.inputs[index])

    def require_shared(self, *indices: int) -> None:
        for index in filter(self.varies, indices):
            raise NoRule(f"`{self.step.inputs[index]}` differs between rows")

    def operand(self, index: int) -> Operand:
        return self.scope.operand(self.step.inputs[index])

    def operands(self) -> list[Operand | None]:
        return [self.scope.operand(name) if name else None for name in self.step.inputs]

    def names(self) -> list[str]:
        return [operand.name if operand else "" for operand in self.operands()]

    def dtype(self, index: int) -> int:
        return self._tensor(self.step.inputs[index]).dtype

    def result_shape(self, position: int = 0) -> Shape:
        """That of an output which nothing reads may be unknown, and is then empty."""
        name = self.step.outputs[position]
        value = self.scope.shapes.get(name)
        return (value.shape or ()) if isinstance(value, Tensor) else ()

    def uses(self, position: int) -> bool:
        """Whether anything reads that output."""
        outputs = self.step.outputs
        return position < len(outputs) and outputs[position] in self.scope.read

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.step.attribute(name, default)

    def axis(self, default: int, rank: int | None = None) -> int:
        """The attribute `axis`, counted from the front of the first input."""
        axis: int = self.attribute("axis", default)
        return axis if axis >= 0 else axis + (rank or len(self.operand(0).shape))

    def elements(self, index: int) -> Elements:
        self.require_shared(index)
        elements = self._tensor(self.step.inputs[index]).elements
        if elements is None:
            raise NoRule(f"the length of `{self.step.inputs[index]}` is not a constant")
        return elements

    def ints(self, index: int, attribute: str = "") -> list[int] | None:
        """A constant input, or the attribute that older opsets have in its place."""
        if not self.has(index):
            listed: list[int] | None = self.attribute(attribute)
            return listed
        numbers = [each for each in self.elements(index) if isinstance(each, int)]
        if len(numbers) < len(self.elements(index)):
            raise NoRule(f"`{self.step.inputs[index]}` is not a constant")
        return numbers

    def sizes(self, index: int, attribute: str = "") -> list[Size]:
        """The same, where the numbers may be known only at run time."""
        if not self.has(index):
            return list(self.attribute(attribute))
        elements, name = self.elements(index), self.operand(index).name
        if self.dtype(index) != INT64:
            name = self.build.add("Cast", name, to=INT64)
        for position, element in enumerate(elements):
            if isinstance(element, Expr):
                self.build.learn_element(element, name, position)
        return [
            element if isinstance(element, int) else self.build.element(name, position)
            for position, element in enumerate(elements)
        ]

    def require_rows_apart(self, axes: Collection[int]) -> None:
        """For an op that combines the entries along these axes of its first input."""
        place = self.operand(0).place
        if self.build.baked > 1 and place and place.axis in axes:
            raise CombinesRows(
                f"{self.step.label()} combines the {self.build.baked} rows of the batch, "
                f"so a row has no output of its own. If that axis is no batch: {ONLY_THE_BATCH}"
            )

    def seat(self, lanes: Iterable[Lane]) -> Seating:
        return seat(self.build, self.operands(), lanes)

    def emit(self, inputs: Sequence[str], **attributes: Any) -> list[str]:
        """A copy of the node, with these inputs and attributes. None removes an attribute."""
        return self.scope.emit(self.step, inputs, attributes)

    def results(self, names: Sequence[str], places: Sequence[Place | None]) -> list[Operand]:
        pairs = enumerate(zip(names, places, strict=False))
        return [Operand(name, self.result_shape(i), place) for i, (name, place) in pairs]

    def pinned(self, result: Operand) -> Operand:
        """With its shape spelt out, where its sizes are known by then."""
        with suppress(NoRule):
            shape = self.build.grown(result.shape, result.place)
            return result._replace(name=self.build.pin(result.name, shape))
        return result

    def run(self, seating: Seating, **attributes: Any) -> list[Operand]:
        places = [seating.place(axis) for axis in seating.lane.outputs]
        return self.results(self.emit(seating.names, **attributes), places)

    def along(self, *lanes: Lane) -> list[Operand]:
        """The node as it is, with the rows along one of these lanes."""
        return self.run(self.seat(lanes))

    def _tensor(self, name: str) -> Tensor:
        value = self.scope.shapes[name]
        if not isinstance(value, Tensor):
            raise NoRule(f"`{name}` is no tensor")
        return value
