"""Lists a graph's nodes for the annotations, with their shapes and the values that end at each."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from typing import Any

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import bits_of
from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.graph.nodes import Body, OnnxNode, ordered_nodes
from remodeler.onnxgraph.shapes.infer import GraphShapes
from remodeler.onnxgraph.shapes.lifetimes import last_uses
from remodeler.onnxgraph.shapes.values import Tensor, Value, product

METADATA_PREFIX = "onnx_light."


class Schedule:
    def __init__(
        self, body: Body, shapes: GraphShapes, outer: ChainMap[str, Value] | None = None
    ) -> None:
        self.graph, self.steps = body
        self.is_main = outer is None
        self.can_run = shapes.can_run
        self.values = ChainMap(shapes.values) if outer is None else outer.new_child(shapes.values)
        self.made = {name for step in self.steps for name in step.outputs if name}
        kept = {"", *(info.name for info in self.graph.output)}
        self.ending = last_uses([(step.reads, step.outputs) for step in self.steps], kept)
        self.inner: dict[OnnxNode, list[Schedule]] = {
            step: [
                Schedule(inner, shapes.subgraphs.get((step.index, name), _UNKNOWN), self.values)
                for name, inner in step.bodies.items()
            ]
            for step in self.steps
            if step.bodies
        }

    @classmethod
    def of(cls, graph: GraphProto, shapes: GraphShapes) -> Schedule:
        return cls(Body(graph, ordered_nodes(graph.node)), shapes)

    def walk(self) -> Iterator[Schedule]:
        yield self
        for schedules in self.inner.values():
            for schedule in schedules:
                yield from schedule.walk()

    def released(self, position: int) -> list[str]:
        """The intermediates of this graph that the step is the last to read."""
        reads = self.steps[position].reads
        return [name for name in self.ending[position] if name in self.made and name in reads]

    def size_in_bytes(self, name: str) -> Dim | None:
        value = self.values.get(name)
        if not isinstance(value, Tensor) or value.shape is None:
            return None
        bits = bits_of(value.dtype)
        return None if bits is None else (product(value.shape) * bits + 7) // 8


_UNKNOWN = GraphShapes({}, {}, can_run=False)


def annotate(owner: Any, key: str, text: str) -> None:
    """Set one entry of a node's, value's or tensor's metadata. Empty text removes it."""
    entries = owner.metadata_props
    for position in reversed(range(len(entries))):
        if entries[position].key == METADATA_PREFIX + key:
            del entries[position]
    if text:
        entries.add(key=METADATA_PREFIX + key, value=text)
