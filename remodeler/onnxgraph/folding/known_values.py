"""Holds what the rules know of a model's values. No two values share a name, at any depth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from remodeler.onnxgraph.file.dtypes import BOOL, INT32, INT64, bits_of
from remodeler.onnxgraph.file.file import LARGEST_LOADED
from remodeler.onnxgraph.file.protos import GraphProto, NodeProto, TensorProto
from remodeler.onnxgraph.file.walk import all_graphs
from remodeler.onnxgraph.graph.names import Names
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.shapes.constants import decode, encode
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.values import Shape, Tensor

_MOST_FLOATS = 64  # scales, bounds and rotary frequencies; anything longer is a weight


@dataclass
class Computed:
    """The constants that folding has made, in all rounds."""

    names: set[str] = field(default_factory=set)
    size: int = 0  # bytes


class KnownValues:
    def __init__(
        self, main: GraphProto, inference: Inference, opset: int, computed: Computed
    ) -> None:
        self.main, self.opset, self.computed = main, opset, computed
        self.names = Names(main, ())
        graphs = list(all_graphs(main))
        self.outputs = {info.name for graph in graphs for info in graph.output}
        self.readers = Counter(name for g in graphs for node in g.node for name in node.input[:])
        self.readers.update(self.outputs)
        self.values = {n: v for graph in inference.graph.walk() for n, v in graph.values.items()}
        self.values.update(inference.inputs)
        self.stored: dict[str, TensorProto] = {}  # all constants, weights included
        self.makers: dict[str, OnnxNode] = {}  # of the nodes that stay, so far
        self.new_nodes: list[NodeProto] = []  # to stand before the node that a rule has changed
        # What inference did not know, and so may make more of in another round:
        self.has_new_shapes, self.new_values = False, set[str]()
        self._checking = {constraint.node for constraint in inference.constraints}
        self._by_content: dict[Hashable, str] = {}

    def tensor(self, name: str) -> Tensor | None:
        value = self.values.get(name)
        return value if isinstance(value, Tensor) else None

    def shape(self, name: str) -> Shape | None:
        return tensor.shape if (tensor := self.tensor(name)) else None

    def checks_a_size(self, step: OnnxNode) -> bool:
        """Whether it fails at some sizes. What is known after it relies on that, so it stays."""
        return bool(self._checking) and step.label() in self._checking

    def constant(self, name: str) -> TensorProto | None:
        """One that may be read, which a weight may not."""
        proto = self.stored.get(name)
        if proto is None or name in self.computed.names:
            return proto
        most = LARGEST_LOADED // 8 if proto.data_type in (INT64, INT32, BOOL) else _MOST_FLOATS
        is_here = proto.data_location != TensorProto.EXTERNAL
        return proto if is_here and prod(proto.dims) <= most else None

    def numbers(self, name: str) -> Sequence[int | float] | None:
        return None if (proto := self.constant(name)) is None else decode(proto)

    def is_all(self, name: str, number: int) -> bool:
        proto = self.constant(name)
        if proto is not None and (bits := bits_of(proto.data_type)) and (raw := proto.raw_data):
            first = raw[: bits // 8]
            one = TensorProto(data_type=proto.data_type, raw_data=first)
            return raw == first * prod(proto.dims) and decode(one) == (number,)
        return set(self.numbers(name) or ()) == {number}

    def identity(self, name: str) -> Hashable:
        """Equal for two values that are surely the same."""
        proto = self.constant(name)
        return name if proto is None else _content(proto)

    def add(self, proto: TensorProto, name: str) -> str:
        """Stores a computed constant, under the name of the value that it replaces if it can."""
        content = _content(proto)
        if content not in self._by_content:
            self._by_content[content] = kept = self.store(proto, name)
            self.computed.names.add(kept)
            self.computed.size += len(proto.raw_data)
        return self._by_content[content]

    def add_sizes(self, sizes: Sequence[Any], hint: str) -> str:
        return self.add(encode(INT64, [len(sizes)], list(sizes)), self.names.fresh(hint))

    def store(self, proto: TensorProto, name: str) -> str:
        """In the main graph, which every subgraph can read."""
        self.main.initializer.append(proto)
        copy = self.main.initializer[-1]
        copy.name = self.names.fresh(f"{name}/value") if name in self.outputs else name
        self.stored[copy.name], self.values[copy.name] = copy, Tensor.stored(copy)
        return str(copy.name)

    def store_reshaped(self, weight: str, shape: Sequence[Any], name: str) -> str:
        reshaped = TensorProto()
        reshaped.CopyFrom(self.stored[weight])
        reshaped.dims[:] = shape
        return self.store(reshaped, name)


def _content(proto: TensorProto) -> Hashable:
    data = proto.raw_data or repr(decode(proto) or proto.SerializeToString())
    return proto.data_type, tuple(proto.dims), data


# The values that a node's outputs are equal to, or None where the node has to stay.
Rule = Callable[[OnnxNode, KnownValues], Sequence[str] | None]
