"""Ops that are steered by int64 indices. A negative one counts from the end of its axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.ir.graph import Op, Tensor, Type
from remodeler.ir.ops.base import common_dtype, need, need_axes, operands

Combination: TypeAlias = Literal["replace", "add", "mul", "max", "min"]


def _indexed(inputs: Sequence[Tensor], count: int = 2) -> Sequence[Tensor]:
    need(operands(inputs, count)[1].dtype == "int64", "its indices must be int64")
    return inputs


def _depth(x: Tensor, indices: Tensor) -> int:
    depth = indices.shape[-1] if indices.rank else None
    need(isinstance(depth, int) and 0 < depth <= x.rank, "its coordinates need a fixed length")
    assert isinstance(depth, int)
    return depth


@dataclass(frozen=True)
class Gather(Op):
    """`(x, indices)`: the indices' axes take the place of `axis`."""

    axis: int

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, indices = _indexed(inputs)
        need_axes(x, self.axis)
        return [Type(x.dtype, (*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]))]


@dataclass(frozen=True)
class GatherElements(Op):
    """`(x, indices)`, of one rank: an element for each index, which is its place along `axis`."""

    axis: int

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, indices = _indexed(inputs)
        need_axes(x, self.axis)
        need(x.rank == indices.rank, "its operands differ in rank")
        return [Type(x.dtype, indices.shape)]


@dataclass(frozen=True)
class GatherNd(Op):
    """`(x, indices)`: the last axis of the indices holds coordinates into the first axes of `x`."""

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, indices = _indexed(inputs)
        return [Type(x.dtype, (*indices.shape[:-1], *x.shape[_depth(x, indices) :]))]


@dataclass(frozen=True)
class ScatterElements(Op):
    """`(x, indices, updates)`: `x`, updated at the places that `GatherElements` would read."""

    axis: int
    combine: Combination = "replace"

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, indices, updates = _indexed(inputs, 3)
        need_axes(x, self.axis)
        need(x.rank == indices.rank == updates.rank, "its operands differ in rank")
        return [Type(common_dtype([x, updates]), x.shape)]


@dataclass(frozen=True)
class ScatterNd(Op):
    """`(x, indices, updates)`: `x`, updated at the places that `GatherNd` would read."""

    combine: Combination = "replace"

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, indices, updates = _indexed(inputs, 3)
        rank = indices.rank - 1 + x.rank - _depth(x, indices)
        need(updates.rank == rank, f"its updates must have rank {rank}")
        return [Type(common_dtype([x, updates]), x.shape)]


@dataclass(frozen=True)
class NonZero(Op):
    """The coordinates of the elements that are not 0, as `[rank, count]`."""

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need(x.rank, "it takes no scalar")
        return [Type("int64", (x.rank, None))]
