"""Sweeps a graph for a pass, which offers a replacement for one node at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from remodeler.ir import ops
from remodeler.ir.builder import Builder
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.ops.elementwise import COMMUTATIVE

_OpT = TypeVar("_OpT", bound=ops.Op)
# Gives what takes the place of the node's outputs, or None. Its new nodes go to `sweep.build`.
Rewrite: TypeAlias = Callable[["Sweep", Node], Tensor | Sequence[Tensor] | None]


def rewrite(graph: Graph, rule: Rewrite) -> int:
    """Apply the rule to each node in order, in subgraphs too. Gives the number of replacements."""
    readers = Counter(x for node in graph.all_nodes() for x in node.inputs)
    readers.update(x for each in graph.walk() for x in each.outputs)
    return Sweep(graph, readers, {}).run(rule)


class Sweep:
    """One graph's. Patterns do not reach into another, where they would run more or less often."""

    def __init__(self, graph: Graph, readers: Counter[Tensor], replaced: dict[Tensor, Tensor]):
        self.graph = graph
        self.build = Builder()
        self._readers = readers
        self._replaced = replaced
        self._makers: dict[Tensor, Node] = {}
        self._kept: dict[Node, None] = {}

    def made_by(self, x: Tensor, kind: type[_OpT]) -> tuple[_OpT, tuple[Tensor, ...]] | None:
        """The op and the inputs of the node that makes `x`, if the op is of this kind."""
        node = self._makers.get(x)
        return (node.op, node.inputs) if node and isinstance(node.op, kind) else None

    def absorbable(self, x: Tensor, kind: type[_OpT]) -> tuple[_OpT, tuple[Tensor, ...]] | None:
        """As `made_by`, but only if `x` is read once, so that its node goes with its reader."""
        return self.made_by(x, kind) if self._readers[x] == 1 else None

    def operands(self, x: Tensor, op: ops.Op) -> tuple[Tensor, ...]:
        """The inputs of the node that makes `x` with exactly this op; else none."""
        node = self._makers.get(x)
        return node.inputs if node and node.op == op else ()

    def has(self, node: Node) -> bool:
        return node in self._kept

    def run(self, rule: Rewrite) -> int:
        changes = 0
        for node in self.graph.nodes:
            node.inputs = tuple(self._replaced.get(x, x) for x in node.inputs)
            for subgraph in node.op.subgraphs:
                changes += Sweep(subgraph, self._readers, self._replaced).run(rule)
            self.build.nodes, self.build.name = [], node.name
            results = None if node.defines else rule(self, node)
            if results is None:
                self._keep(node)
            else:
                self._replace(node, [results] if isinstance(results, Tensor) else results)
                changes += 1
        self.graph.nodes = list(self._kept)
        self.graph.outputs = [self._replaced.get(x, x) for x in self.graph.outputs]
        return changes

    def _keep(self, node: Node) -> None:
        self._kept[node] = None
        self._makers.update(dict.fromkeys(node.outputs, node))

    def _replace(self, node: Node, results: Sequence[Tensor]) -> None:
        for new in self.build.nodes:
            self._keep(new)
            self._readers.update(new.inputs)
        for old, result in zip(node.outputs, results, strict=True):
            if self._makers.get(result) in self.build.nodes:
                result.name, result.shape = old.name, old.shape
            self._replaced[old] = result
            self._readers[result] += self._readers.pop(old, 0)
        released = list(node.inputs)
        while released:
            x = released.pop()
            self._readers[x] -= 1
            maker = self._makers.get(x)
            if maker and self.has(maker) and self._is_unread(maker):
                del self._kept[maker]
                released += maker.inputs

    def _is_unread(self, node: Node) -> bool:
        return not (node.defines or any(self._readers[x] for x in node.outputs))


def either_order(node: Node) -> Iterator[tuple[Tensor, Tensor]]:
    """The operands of a `Binary`, and then swapped if that changes nothing."""
    if isinstance(node.op, ops.Binary):
        a, b = node.inputs
        yield a, b
        if node.op.function in COMMUTATIVE:
            yield b, a


def number(x: Tensor) -> float | None:
    """The value of a constant that has one element."""
    return float(x.data.item()) if x.data is not None and x.data.size == 1 else None
