"""These ops turn sizes into tensors, read sizes from tensors, and state requirements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.dims import Dim, evaluate
from remodeler.ir.graph import Op, Shape, Tensor, Type
from remodeler.ir.ops.base import need, operands

Relation: TypeAlias = Literal["equal", "differ_from", "reach", "be_a_multiple_of", "broadcast_with"]


@dataclass(frozen=True)
class Dims(Op):
    """An int64 vector of these dims."""

    values: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        operands(inputs, 0)
        return [Type("int64", (len(self.values),))]


@dataclass(frozen=True)
class Iota(Op):
    """The int64 vector 0, 1, 2 and so on."""

    length: Dim

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        operands(inputs, 0)
        return [Type("int64", (self.length,))]


@dataclass(frozen=True)
class Measure(Op):
    """Turn an int64 scalar into a dim. It has no output.

    Its node defines a symbol as `max(x, 0)`, and perhaps a second as `max(-x, 0)`.
    """

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need((x.dtype, x.shape) == ("int64", ()), "it takes an int64 scalar")
        return []


@dataclass(frozen=True)
class Require(Op):
    """End the run unless two dims stand in this relation. It has no output.

    It keeps what the source demands of its sizes, and what the shapes of the graph rely on.
    """

    left: Dim
    relation: Relation
    right: Dim

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        operands(inputs, 0)
        return []

    def holds(self, sizes: Mapping[str, int]) -> bool:
        left, right = evaluate(self.left, sizes), evaluate(self.right, sizes)
        match self.relation:
            case "equal":
                return left == right
            case "differ_from":
                return left != right
            case "reach":
                return left >= right
            case "be_a_multiple_of":
                return left % right == 0 if right else left == 0
            case "broadcast_with":
                return left == right or 1 in (left, right)

    def __str__(self) -> str:
        if self.relation != "reach":
            return f"{self.left} must {self.relation.replace('_', ' ')} {self.right}"
        if isinstance(self.left, int):
            return f"{self.right} must be at most {self.left}"
        return f"{self.left} must be at least {self.right}"
