"""Matrix products, reductions and normalisations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.dims import Dim
from remodeler.ir.graph import Op, Tensor, Type
from remodeler.ir.ops.base import (
    broadcast,
    common_dtype,
    need,
    need_axes,
    need_equal,
    operands,
    with_axis,
)
from remodeler.ir.ops.elementwise import Activation

Reduction: TypeAlias = Literal["sum", "mean", "prod", "max", "min", "argmax", "argmin"]


@dataclass(frozen=True)
class MatMul(Op):
    """`(a, b, [bias])`: `activation(a @ b + bias)`.

    `a` has rank 2 or more. `b` is one matrix, or has the rank of `a`, and the batch axes stretch.
    With `transpose_b`, its last two axes are swapped first. The bias is a vector.
    """

    transpose_b: bool = False
    activation: Activation | None = None

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        a, b, *bias = operands(inputs, 2, 3)
        need(a.rank >= 2 and b.rank in (2, a.rank), f"it cannot take ranks {a.rank} and {b.rank}")
        depth, width = b.shape[:-3:-1] if self.transpose_b else b.shape[-2:]
        need_equal(a.shape[-1], depth, "the inner sizes")
        need(all(vector.rank == 1 for vector in bias), "its bias must be a vector")
        batch = broadcast([a.shape[:-2], b.shape[:-2]])
        return [Type(common_dtype(inputs), (*batch, a.shape[-2], width))]


@dataclass(frozen=True)
class Reduce(Op):
    """Each of `axes` becomes 1. `argmax` and `argmin` take one axis, and give the first of ties."""

    function: Reduction
    axes: tuple[int, ...]
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need_axes(x, *self.axes)
        is_index = self.function.startswith("arg")
        need(len(self.axes) == 1 if is_index else self.axes, "it has too many axes, or none")
        shape = tuple(1 if axis in self.axes else dim for axis, dim in enumerate(x.shape))
        return [Type("int64" if is_index else x.dtype, shape)]


@dataclass(frozen=True)
class CumSum(Op):
    """The running sum along one axis, each element included in its own."""

    axis: int
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need_axes(x, self.axis)
        return [Type(x.dtype, x.shape)]


@dataclass(frozen=True)
class TopK(Op):
    """The `count` largest or smallest along one axis, in order, and their indices."""

    axis: int
    count: Dim
    largest: bool

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need_axes(x, self.axis)
        shape = with_axis(x.shape, self.axis, self.count)
        return [Type(x.dtype, shape), Type("int64", shape)]


@dataclass(frozen=True)
class Softmax(Op):
    """Along one axis; with `log`, its logarithm."""

    axis: int
    log: bool = False
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need_axes(x, self.axis)
        return [Type(x.dtype, x.shape)]


@dataclass(frozen=True)
class LayerNorm(Op):
    """`(x, [scale, [bias]])`: to mean 0 and variance 1 over the axes from `axis` on.

    The scale and the bias have the shape of those axes.
    """

    axis: int
    epsilon: float

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, *affine = operands(inputs, 1, 3)
        need_axes(x, self.axis)
        fits = all(tensor.rank == x.rank - self.axis for tensor in affine)
        need(fits, "its scale and bias must have the shape of the normalised axes")
        return [Type(common_dtype(inputs), x.shape)]
