"""Holds the values of one ONNX graph while it is lowered, with their inferred shapes."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from remodeler.dims import Dim, Ranges, name_of, substitute, symbols_of
from remodeler.ir.builder import Builder, constant
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.weights import Weights
from remodeler.onnxgraph.file.protos import TensorProto
from remodeler.onnxgraph.shapes import values
from remodeler.onnxgraph.shapes.infer import GraphShapes


class Lost(Exception):
    """A value is missing because the node that makes it was refused."""


@dataclass(frozen=True)
class Parts:
    """A tensor, cut along an axis into a sequence whose length depends on the sizes."""

    whole: Tensor
    axis: int
    size: int  # of each part but the last
    keeps_axis: bool

    @property
    def count(self) -> Dim:
        return (self.whole.shape[self.axis] + self.size - 1) // self.size


# Any other ONNX sequence is a list, whose length is known while lowering.
Value: TypeAlias = Tensor | list[Tensor] | Parts


@dataclass
class Lowering:
    """What all scopes of one model share."""

    weights: Weights
    opset: int
    ranges: Ranges
    rules: Mapping[tuple[str, str], Callable[..., Tensor | Sequence[Value]]]  # a back end's own
    refusals: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class LoweringScope:
    lowering: Lowering
    build: Builder
    shapes: GraphShapes
    inferred: ChainMap[str, values.Value]
    lowered: ChainMap[str, Value | TensorProto | None]
    # Each symbol of the inference that has a size here, as a dim of the IR.
    symbols: dict[str, Dim]
    needed: set[str] = field(default_factory=set)

    def inner(self, shapes: GraphShapes, inline: bool = False) -> LoweringScope:
        """The scope of a subgraph. One that is `inline` adds its nodes to this graph."""
        return replace(
            self,
            build=self.build if inline else Builder(self.build.simplify, self.build.serials),
            shapes=shapes,
            inferred=self.inferred.new_child(shapes.values),
            lowered=self.lowered.new_child(),
            symbols=self.symbols if inline else dict(self.symbols),
        )

    def value(self, name: str) -> Value:
        if name not in self.lowered:
            raise Unsupported(f"`{name}` is a sparse tensor")
        found = self.lowered[name]
        if found is None:
            raise Lost
        if isinstance(found, TensorProto):
            found = constant(self.lowering.weights.array(found), name)
            next(names for names in self.lowered.maps if name in names)[name] = found
        return found

    def translated(self, dim: Dim) -> Dim | None:
        return substitute(dim, self.symbols) if symbols_of(dim) <= self.symbols.keys() else None

    def shape(self, name: str) -> tuple[Dim | None, ...] | None:
        found = self.inferred.get(name)
        if not isinstance(found, values.Tensor) or found.shape is None:
            return None
        return tuple(map(self.translated, found.shape))

    def elements(self, name: str) -> list[values.Element | None] | None:
        found = self.inferred.get(name)
        if not isinstance(found, values.Tensor) or found.elements is None:
            return None
        return [self.translated(e) if isinstance(e, Dim) else e for e in found.elements]

    def learn(self, name: str, tensor: Tensor) -> None:
        """Where inference gave an axis a symbol of its own, that symbol is this tensor's size."""
        for theirs, ours in zip(self._inferred_shape(name) or (), tensor.shape, strict=False):
            if symbol := name_of(theirs):
                self.symbols.setdefault(symbol, ours)

    def _inferred_shape(self, name: str) -> values.Shape | None:
        return getattr(self.inferred.get(name), "shape", None)
