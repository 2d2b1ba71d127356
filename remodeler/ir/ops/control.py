"""Control flow. A subgraph may use any tensor or symbol that is in scope at its node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from remodeler.ir.graph import Graph, Op, Tensor, Type
from remodeler.ir.ops.base import need, operands


def _kinds(tensors: Sequence[Tensor]) -> list[tuple[str, int]]:
    return [(tensor.dtype, tensor.rank) for tensor in tensors]


@dataclass(frozen=True)
class If(Op):
    """`(condition)`, a bool scalar: the outputs of one branch. Both agree in dtypes and ranks."""

    then: Graph
    otherwise: Graph

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return self.then, self.otherwise

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        need(_kinds(operands(inputs, 1)) == [("bool", 0)], "its condition must be a bool scalar")
        need(not self.then.inputs and not self.otherwise.inputs, "a branch takes no inputs")
        kinds = _kinds(self.then.outputs)
        need(kinds == _kinds(self.otherwise.outputs), "its branches differ in dtype or rank")
        return [Type(dtype, (None,) * rank) for dtype, rank in kinds]


@dataclass(frozen=True)
class Loop(Op):
    """`(limit, condition, *carried)` to `(*carried, *stacked)`, at most `limit` times.

    The body takes `(iteration, *carried)` and gives `(condition, *carried, *items)`. Each item is
    stacked along a new first axis.
    """

    body: Graph

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return (self.body,)

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        given, taken, made = map(_kinds, (inputs, self.body.inputs, self.body.outputs))
        carried = given[2:]
        need(given[:2] == [("int64", 0), ("bool", 0)], "it takes an int64 and a bool scalar first")
        keeps = taken == [given[0], *carried] and made[: len(taken)] == given[1:]
        need(keeps, "a carried value changes its dtype or rank")
        stacked = [(dtype, rank + 1) for dtype, rank in made[len(taken) :]]
        return [Type(dtype, (None,) * rank) for dtype, rank in (*carried, *stacked)]
