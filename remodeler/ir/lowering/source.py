"""Gives a lowering rule the inputs and attributes of its ONNX node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from remodeler.dims import Dim
from remodeler.ir.graph import Array, Shape, Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.scope import LoweringScope, Value
from remodeler.onnxgraph.graph.nodes import OnnxNode, attribute_value
from remodeler.onnxgraph.shapes import values
from remodeler.onnxgraph.shapes.values import Element

_REQUIRED: Any = object()


class SourceNode:
    def __init__(self, scope: LoweringScope, step: OnnxNode) -> None:
        self.scope = scope
        self.step = step
        self.op_type = step.op_type
        self.opset = scope.lowering.opset
        self.build = scope.build
        self.attributes = {attribute.name: attribute for attribute in step.proto.attribute}
        self._read: set[str | int] = set()

    def unread(self) -> list[str]:
        """The inputs and attributes that the rule has not asked for."""
        inputs = [i for i in range(len(self.step.inputs)) if self.has(i) and i not in self._read]
        names = [name for name in self.attributes if name not in self._read]
        return [*(f"input {index}" for index in inputs), *(f"`{name}`" for name in names)]

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        self._read.add(name)
        found = self.attributes.get(name)
        if found is None:
            if default is _REQUIRED:
                raise Unsupported(f"the attribute `{name}` is missing")
            return default
        return attribute_value(found)

    def choice(self, name: str, *allowed: Any) -> Any:
        """An attribute that must be one of these. The first is its default."""
        value = self.attribute(name, allowed[0])
        if value not in allowed:
            raise Unsupported(f"`{name}` is {value}")
        return value

    def has(self, index: int) -> bool:
        return index < len(self.step.inputs) and bool(self.step.inputs[index])

    def gives(self, index: int) -> bool:
        """Whether this output is read."""
        return index < len(self.step.outputs) and self.step.outputs[index] in self.scope.needed

    def value(self, index: int) -> Value:
        if not self.has(index):
            raise Unsupported(f"input {index} is missing")
        self._read.add(index)
        return self.scope.value(self.step.inputs[index])

    def __getitem__(self, index: int) -> Tensor:
        value = self.value(index)
        if not isinstance(value, Tensor):
            raise Unsupported(f"`{self.step.inputs[index]}` is a sequence")
        return value

    def tensors(self, first: int = 0) -> list[Tensor]:
        return [self[index] for index in range(first, len(self.step.inputs)) if self.has(index)]

    def axis(self, axis: int, rank: int | None = None) -> int:
        """Counted from the front; by default, an axis of the first input."""
        rank = self[0].rank if rank is None else rank
        if not -rank <= axis < rank:
            raise Unsupported(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def elements(self, index: int) -> Sequence[Element | None]:
        """What is known of each element of a short input. Dims are in the IR's symbols."""
        tensor = self[index]
        if tensor.data is not None:
            return list(tensor.data.reshape(-1).tolist())
        count = self._count(tensor)
        known = self.scope.elements(self.step.inputs[index])
        return known if known is not None and len(known) == count else [None] * count

    def has_no_zero(self, index: int) -> bool:
        found = self.scope.inferred.get(self.step.inputs[index])
        return isinstance(found, values.Tensor) and found.has_no_zero

    def numbers(self, index: int, attribute: str = "") -> list[Any]:
        """A constant input, or the attribute that older opsets have in its place."""
        if attribute and not self.has(index):
            return list(self.attribute(attribute, ()))
        elements = self.elements(index)
        if not all(isinstance(element, int | float) for element in elements):
            raise Unsupported(f"input {index} must be a constant")
        return list(elements)

    def dims(self, index: int, attribute: str = "", signed: bool = False) -> list[Dim]:
        """The integers of an input. One that depends on data gets a symbol at run time."""
        if attribute and not self.has(index):
            value = self.attribute(attribute, ())
            return [value] if isinstance(value, int) else list(value)
        elements = self.elements(index)
        flat = self.build.reshape(self[index], (len(elements),))
        return [
            element
            if isinstance(element, Dim)
            else self.build.measure(self.build.slice(flat, 0, position, 1), signed)
            for position, element in enumerate(elements)
        ]

    def stored(self, attribute: str) -> Array:
        return self.scope.lowering.weights.array(self.attribute(attribute))

    def inferred(self, output: int = 0) -> tuple[Dim | None, ...] | None:
        """The output's shape, as far as inference resolved it."""
        return self.scope.shape(self.step.outputs[output])

    def resolved(self, output: int = 0) -> Shape | None:
        """The output's shape, if inference resolved all of it."""
        shape = self.inferred(output)
        known = tuple(dim for dim in shape or () if dim is not None)
        return known if known == shape else None

    def _count(self, tensor: Tensor) -> int:
        count = 1
        for dim in tensor.shape:
            if not isinstance(dim, int):
                raise Unsupported(f"the length of `{tensor.name}` is not a constant")
            count *= dim
        return count
