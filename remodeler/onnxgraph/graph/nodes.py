"""The nodes of a graph as plain records, in an order in which they can run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.protos import AttributeProto, GraphProto, NodeProto
from remodeler.onnxgraph.file.walk import initializer_names, subgraphs

_CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})
_READERS: dict[int, Callable[[AttributeProto], Any]] = {
    AttributeProto.INT: lambda a: a.i,
    AttributeProto.INTS: lambda a: a.ints[:],
    AttributeProto.FLOAT: lambda a: a.f,
    AttributeProto.FLOATS: lambda a: a.floats[:],
    AttributeProto.STRING: lambda a: a.s.decode(errors="replace"),
    AttributeProto.STRINGS: lambda a: [text.decode(errors="replace") for text in a.strings],
    AttributeProto.TENSOR: lambda a: a.t,
    AttributeProto.SPARSE_TENSOR: lambda a: a.sparse_tensor,
    AttributeProto.GRAPH: lambda a: a.g,
    AttributeProto.TYPE_PROTO: lambda a: a.tp,
}


def attribute_value(attribute: AttributeProto) -> Any:
    """As a number, text, a list of those, or the message that it holds."""
    return _READERS[attribute.type](attribute)


class Body(NamedTuple):
    graph: GraphProto
    steps: list[OnnxNode]

    def captures(self) -> list[str]:
        """The values of enclosing graphs that it reads."""
        local = {"", *initializer_names(self.graph), *(info.name for info in self.graph.input)}
        local.update(*(step.outputs for step in self.steps))
        read = [name for step in self.steps for name in step.reads]
        read += [info.name for info in self.graph.output]
        return [name for name in read if name not in local]


_NO_BODIES: Mapping[str, Body] = {}


class OnnxNode:
    """A node, read once: each access to a protobuf field costs as much as a whole rule."""

    __slots__ = ("bodies", "domain", "index", "inputs", "op_type", "outputs", "proto", "reads")

    def __init__(self, index: int, proto: NodeProto) -> None:
        self.index = index  # among the nodes of its graph
        self.proto = proto
        self.op_type: str = proto.op_type
        self.domain: str = proto.domain
        self.inputs: list[str] = proto.input[:]
        self.outputs: list[str] = proto.output[:]
        self.reads = self.inputs  # and what its subgraphs capture
        self.bodies = _NO_BODIES
        if self.domain or self.op_type in _CONTROL_FLOW:
            self.bodies = {name: Body(g, ordered_nodes(g.node)) for name, g in subgraphs(proto)}
            captured = [name for body in self.bodies.values() for name in body.captures()]
            self.reads = self.inputs + list(dict.fromkeys(captured))

    def attribute(self, name: str, default: Any = None) -> Any:
        return next((attribute_value(a) for a in self.proto.attribute if a.name == name), default)

    def label(self) -> str:
        if self.proto.name:
            return f"{self.op_type} node `{self.proto.name}`"
        made = next(filter(None, self.outputs), None)
        return f"the {self.op_type} node " + (f"that makes `{made}`" if made else f"#{self.index}")


def ordered_nodes(nodes: Iterable[NodeProto]) -> list[OnnxNode]:
    """In the file's order where that can run, as ONNX demands; else sorted, as runtimes do."""
    steps = [OnnxNode(index, node) for index, node in enumerate(nodes)]
    makers: dict[str, OnnxNode] = {}
    read: set[str] = set()
    in_order = True
    for step in steps:
        read.update(step.reads)
        for name in step.outputs:
            if name in read and name:
                in_order = False
            if name and makers.setdefault(name, step) is not step:
                raise RemodelerError(
                    f"`{name}` is made twice: by {makers[name].label()} and by {step.label()}"
                )
    if bytes in map(type, makers):  # how protobuf hands over a string that it cannot decode
        broken = next(step for name, step in makers.items() if not isinstance(name, str))
        raise RemodelerError(f"the output of {broken.label()} has a name that is not UTF-8")
    if in_order:
        return steps
    needs = {step: [makers[name] for name in step.reads if name in makers] for step in steps}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle: list[OnnxNode] = error.args[1]
        through = ", ".join(step.label() for step in cycle[1:-1][:4])
        raise RemodelerError(
            f"the graph has a cycle: {cycle[0].label()} needs its own output"
            + (f", through {through}" if through else "")
        ) from None
