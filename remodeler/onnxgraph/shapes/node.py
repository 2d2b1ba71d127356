"""Gives a shape rule the inputs and attributes of its node."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Protocol

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import UNDEFINED
from remodeler.onnxgraph.file.protos import AttributeProto
from remodeler.onnxgraph.graph.nodes import Body, OnnxNode, attribute_value, ordered_nodes
from remodeler.onnxgraph.shapes.errors import Conflict, Undecidable
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.symbols import Origin
from remodeler.onnxgraph.shapes.values import Element, Elements, Shape, Tensor, Value

ON_DATA = "it depends on the data"
RUN_TIME = "it depends on values that are known only at run time"

_REQUIRED: Any = object()


class Walk(Protocol):
    """What a rule may ask of the walk over its graph, which is `scope.Scope`."""

    facts: Facts
    opsets: dict[str, int]
    arguments: dict[str, AttributeProto] | None
    place: str
    subgraphs: dict[tuple[int, str], Any]
    warnings: list[str]
    can_run: bool

    def inner(self, facts: Facts) -> Walk: ...
    def opset(self, domain: str) -> int: ...
    def run_graph(self, body: Body, inputs: dict[str, Value]) -> list[Value]: ...
    def survives(self, facts: Facts, outputs: Sequence[Value]) -> bool: ...
    def settle(self, node: ShapeNode, value: Value, reason: str = "") -> Value: ...


class ShapeNode:
    """Users' rules may rely on `shape`, `dtype`, `ints`, `attribute` and `output`."""

    __slots__ = ("_attributes", "facts", "inputs", "scope", "step")

    def __init__(self, scope: Walk, step: OnnxNode, inputs: list[Value | None]) -> None:
        self.scope = scope
        self.facts = scope.facts
        self.step = step
        self.inputs = inputs
        self._attributes: dict[str, AttributeProto] | None = None

    def shape(self, index: int, rank: int | None = None) -> Shape:
        """The shape of an input, of this rank if one is given. An unknown rank ends the rule."""
        shape = self.tensor(index).shape
        if shape is None:
            reason = f"the rank of `{self.step.inputs[index]}` is unknown"
            if rank is None:
                raise Undecidable(reason)
            key = self.inputs[index]
            return tuple(self.fresh(reason, key=(key, axis)) for axis in range(rank))
        if rank is not None and len(shape) != rank:
            raise Conflict(f"input {index} must have rank {rank}, but has rank {len(shape)}")
        return shape

    def dtype(self, index: int) -> int:
        """The element type of an input, as in `onnx.TensorProto`."""
        return self.tensor(index).dtype

    def ints(self, index: int) -> list[int] | None:
        """The contents of an input, if they are constant integers."""
        elements = self.tensor(index).elements
        if elements is None:
            return None
        simplify = self.facts.simplify
        numbers = [simplify(e) if isinstance(e, Dim) else e for e in elements]
        return numbers if all(isinstance(n, int) for n in numbers) else None  # type: ignore[return-value]

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        """The attribute as a Python value. One without a default must be there."""
        found = self.attributes.get(name)
        if found is not None:
            return attribute_value(found)
        if default is _REQUIRED:
            raise Conflict(f"the attribute `{name}` is missing")
        return default

    def output(self, shape: Iterable[Dim | None] | None, dtype: int | None = None) -> Tensor:
        """A result, by default of the first input's type. None is an unknown dim or rank."""
        dims = None if shape is None else tuple(shape)
        return Tensor(self.dtype(0) if dtype is None else dtype, dims)

    @property
    def attributes(self) -> dict[str, AttributeProto]:
        if self._attributes is None:
            self._attributes = {a.name: a for a in self.step.proto.attribute[:]}
            if self.scope.arguments is not None:
                self._attributes = _bound(self._attributes, self.scope.arguments)
        return self._attributes

    @property
    def opset(self) -> int:
        return self.scope.opset(self.step.domain)

    def body(self, attribute: str) -> Body:
        if attribute in self.step.bodies:
            return self.step.bodies[attribute]
        graph = self.attribute(attribute)  # one that a function's caller gave
        return Body(graph, ordered_nodes(graph.node))

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def value(self, index: int) -> Value:
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            raise Conflict(f"input {index} is missing")
        return value

    def tensor(self, index: int) -> Tensor:
        if index < len(self.inputs) and isinstance(value := self.inputs[index], Tensor):
            return value
        self.value(index)
        return Tensor(UNDEFINED, None)

    def tensors(self) -> list[Tensor]:
        return [self.tensor(index) for index in range(len(self.inputs))]

    def elements(self, index: int, attribute: str = "") -> Elements:
        """The contents of an input, or of the attribute that older opsets have in its place."""
        if attribute and not self.has(index):
            return tuple(self.attribute(attribute))
        elements = self.tensor(index).elements
        if elements is None:
            raise Undecidable(f"the length of `{self.step.inputs[index]}` is not a constant")
        return elements

    def scalar(self, index: int) -> Element | None:
        elements = self.tensor(index).elements
        return elements[0] if elements and len(elements) == 1 else None

    def size(self, element: Element | None) -> Dim:
        """The element as a size. The same unknown number always gets the same symbol."""
        if not isinstance(element, Dim):
            return self.fresh(RUN_TIME, key=element)
        self.facts.require_at_least(element, 0)
        return element

    def axis(self, axis: int, rank: int) -> int:
        """The axis, counted from the front."""
        if not -rank <= axis < rank:
            raise Conflict(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def fresh(self, reason: str = RUN_TIME, key: Hashable = None) -> Dim:
        """A symbol for a size that is not known. Equal keys stand for equal sizes."""
        origin = Origin(self.label(), reason)
        return self.facts.symbols.fresh(self.step.op_type.lower(), origin, key)

    def label(self) -> str:
        return self.step.label() + self.scope.place


def _bound(
    attributes: dict[str, AttributeProto], arguments: dict[str, AttributeProto]
) -> dict[str, AttributeProto]:
    """Within a function, an attribute may refer to one of the call's."""
    return {
        name: arguments[attribute.ref_attr_name] if attribute.ref_attr_name else attribute
        for name, attribute in attributes.items()
        if not attribute.ref_attr_name or attribute.ref_attr_name in arguments
    }
