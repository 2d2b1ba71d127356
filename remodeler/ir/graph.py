"""Tensors, nodes and graphs.

Every tensor has a known rank, and a dim for each axis. A dim's symbols are the contract's, or are
defined while the graph runs: by an earlier node, or by the inputs of an enclosing graph.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from remodeler.dims import Dim, Expr, symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature, shape_text

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Shape: TypeAlias = tuple[Dim, ...]


class InvalidGraph(RemodelerError):
    """A graph breaks a rule of the IR."""


class Layout(StrEnum):
    """What the axes of a tensor mean. Its shape is always in the order that they are stored."""

    PLAIN = "plain"
    NCHW = "nchw"
    NHWC = "nhwc"


@dataclass(eq=False, slots=True)
class Tensor:
    """A value, told from others by identity. A constant has `data`, and no node makes it."""

    name: str
    dtype: str  # as NumPy spells it
    shape: Shape
    layout: Layout = Layout.PLAIN
    data: Array | None = field(default=None, repr=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        layout = "" if self.layout is Layout.PLAIN else f" {self.layout}"
        return f"{self.name}: {self.dtype} {shape_text(self.shape)}{layout}"


class Type(NamedTuple):
    """Of one output. None is a size that only running the node can tell."""

    dtype: str
    shape: tuple[Dim | None, ...]


@dataclass(frozen=True)
class Op:
    """An operation with its parameters. Axes count from the front, and are never negative."""

    # Whether each axis of the output means what that axis of the first input does.
    keeps_axes: ClassVar[bool] = False

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        """The types of the outputs. Raises `InvalidGraph` for inputs that the op does not take."""
        raise NotImplementedError

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return ()

    def dims(self) -> Iterator[Expr]:
        """The parameters that depend on symbols."""
        for value in vars(self).values():
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Expr):
                    yield item


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    name: str  # of the source's node, for messages; several nodes may share it
    # Symbols whose sizes are known once the node has run: a `Measure`'s, or axes of its outputs.
    defines: tuple[str, ...] = ()

    def reads(self) -> tuple[Tensor, ...]:
        """The inputs, and the tensors of enclosing graphs that its subgraphs use."""
        graphs = self.op.subgraphs
        if not graphs:
            return self.inputs
        return (*self.inputs, *(tensor for graph in graphs for tensor in graph.captures()))

    def symbols(self) -> set[str]:
        """The symbols that must have a size before the node runs."""
        dims = [*self.op.dims(), *(dim for tensor in self.outputs for dim in tensor.shape)]
        names: set[str] = set().union(*map(symbols_of, dims))
        for graph in self.op.subgraphs:
            names |= graph.symbols()
        return names.difference(self.defines)

    def label(self) -> str:
        return f"{type(self.op).__name__} node `{self.name}`"


@dataclass(eq=False, slots=True)
class Graph:
    """Nodes in an order in which they can run. An output may be any tensor that is in scope."""

    inputs: list[Tensor]
    nodes: list[Node]
    outputs: list[Tensor]
    defines: tuple[str, ...] = ()  # symbols that take their sizes from axes of the inputs

    def captures(self) -> list[Tensor]:
        """What it uses and does not make: constants, and tensors of enclosing graphs."""
        own = {*self.inputs, *(tensor for node in self.nodes for tensor in node.outputs)}
        used = [*(tensor for node in self.nodes for tensor in node.reads()), *self.outputs]
        return [tensor for tensor in dict.fromkeys(used) if tensor not in own]

    def symbols(self) -> set[str]:
        """The symbols that it uses and does not define."""
        names: set[str] = set().union(*(symbols_of(d) for t in self.inputs for d in t.shape))
        names.update(*(node.symbols() for node in self.nodes))
        return names.difference(self.defines, *(node.defines for node in self.nodes))

    def walk(self) -> Iterator[Graph]:
        """This graph, then each one nested in it."""
        yield self
        for node in self.nodes:
            for graph in node.op.subgraphs:
                yield from graph.walk()

    def all_nodes(self) -> list[Node]:
        return [node for graph in self.walk() for node in graph.nodes]


@dataclass(eq=False, slots=True)
class Model:
    """The graph's inputs and outputs are the contract's, by position. Other names are labels."""

    contract: SubnetSignature
    graph: Graph
