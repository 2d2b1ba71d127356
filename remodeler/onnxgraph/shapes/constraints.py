"""Collects the constraints that a graph puts on its sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.dims import Dim
from remodeler.dims.conditions import Comparison, Condition, any_of, holds

Relation: TypeAlias = Literal["equals", "is at least", "is a multiple of", "broadcasts with"]


@dataclass(frozen=True, slots=True)
class Constraint:
    """`node` fails unless `left` stands in this relation to `right`.

    An `assumed` constraint is not enforced by the node: the inferred shapes rely on it.
    """

    left: Dim
    relation: Relation
    right: Dim
    node: str
    assumed: bool = False

    @property
    def condition(self) -> Condition:
        """Of a broadcast's alternatives, the first is that the sizes are equal."""
        left, right = self.left, self.right
        if self.relation == "is at least":
            return Comparison(left - right)
        if self.relation == "is a multiple of":
            empty = Comparison(left, "==")  # which is a multiple of 0 too
            if isinstance(right, int):
                return Comparison(left % right, "==") if right else empty
            return any_of([Comparison(left % right, "=="), empty])
        ones = (left - 1, right - 1) if self.relation == "broadcasts with" else ()
        return any_of(Comparison(dim, "==") for dim in (left - right, *ones))

    def holds(self, sizes: Mapping[str, int]) -> bool:
        return holds(self.condition, sizes)

    def describe(self, spell: Callable[[Dim], str] = str) -> str:
        left, relation, right = spell(self.left), str(self.relation), spell(self.right)
        if relation == "is at least" and isinstance(self.left, int):
            left, relation, right = right, "is at most", left
        cause = "assumed at" if self.assumed else "forced by"
        return f"{left} {relation} {right}, {cause} {self.node}"
