"""Ops that rearrange elements, by parameters that are dims and never tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from remodeler.dims import Dim
from remodeler.ir.graph import Op, Shape, Tensor, Type
from remodeler.ir.ops.base import (
    common_dtype,
    need,
    need_axes,
    need_equal,
    operands,
    volume,
    with_axis,
)


@dataclass(frozen=True)
class Reshape(Op):
    """The same elements in the same order. Every size is given: 0 is 0, and there is no -1."""

    shape: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need_equal(volume(x.shape), volume(self.shape), "the numbers of elements")
        return [Type(x.dtype, self.shape)]


@dataclass(frozen=True)
class Transpose(Op):
    """Axis `i` of the output is axis `order[i]` of the input."""

    order: tuple[int, ...]

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need(sorted(self.order) == list(range(x.rank)), f"{self.order} is no order of its axes")
        return [Type(x.dtype, tuple(x.shape[axis] for axis in self.order))]


@dataclass(frozen=True)
class Expand(Op):
    """Stretch axes of size 1 to `shape`, which has the input's rank."""

    shape: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need(x.rank == len(self.shape), "it cannot change the rank")
        return [Type(x.dtype, self.shape)]


@dataclass(frozen=True)
class Slice(Op):
    """`length` elements of one axis, from `start`, `step` apart. All lie within the axis."""

    axis: int
    start: Dim
    length: Dim
    step: int = 1
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need_axes(x, self.axis)
        need(self.step, "its step is 0")
        return [Type(x.dtype, with_axis(x.shape, self.axis, self.length))]


@dataclass(frozen=True)
class Concat(Op):
    """Join tensors along one axis."""

    axis: int
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        need(len({x.rank for x in inputs}) == 1, "its operands must have one rank")
        need_axes(inputs[0], self.axis)
        total = sum(x.shape[self.axis] for x in inputs)
        return [Type(common_dtype(inputs), with_axis(inputs[0].shape, self.axis, total))]


@dataclass(frozen=True)
class Pad(Op):
    """Add elements before and after each axis. In `constant` mode, a second input is the scalar."""

    mode: Literal["constant", "reflect", "edge", "wrap"]
    before: Shape
    after: Shape
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, *value = operands(inputs, 2 if self.mode == "constant" else 1)
        need(x.rank == len(self.before) == len(self.after), "it needs pads for each axis")
        need(all(v.rank == 0 for v in value), "its value must be a scalar")
        sizes = zip(self.before, x.shape, self.after, strict=True)
        return [Type(common_dtype(inputs), tuple(a + size + b for a, size, b in sizes))]
