"""What a graph demands of its sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.dims import Dim, evaluate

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

    def holds(self, sizes: Mapping[str, int]) -> bool:
        left, right = evaluate(self.left, sizes), evaluate(self.right, sizes)
        if self.relation == "is at least":
            return left >= right
        if self.relation == "is a multiple of":
            return left % right == 0 if right else left == 0
        return left == right or (self.relation == "broadcasts with" and 1 in (left, right))

    def describe(self, spell: Callable[[Dim], str] = str) -> str:
        left, relation, right = spell(self.left), str(self.relation), spell(self.right)
        if relation == "is at least" and isinstance(self.left, int):
            left, relation, right = right, "is at most", left
        cause = "assumed at" if self.assumed else "forced by"
        return f"{left} {relation} {right}, {cause} {self.node}"
