"""The one op that gives another result on each run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from remodeler.ir.graph import Op, Shape, Tensor, Type
from remodeler.ir.ops.base import operands


@dataclass(frozen=True)
class Random(Op):
    """float32 draws: `uniform` from 0 up to 1, or `normal` with mean 0 and variance 1."""

    distribution: Literal["uniform", "normal"]
    shape: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        operands(inputs, 0)
        return [Type("float32", self.shape)]
