"""Ops over the spatial axes of `[batch, channels, *space]`.

With `channels_last`, the input, the output and the weights each have axis 1 moved to the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from remodeler.dims import Dim
from remodeler.ir.graph import Op, Shape, Tensor, Type
from remodeler.ir.ops.base import common_dtype, need, need_equal, operands
from remodeler.ir.ops.elementwise import Activation

Coordinates: TypeAlias = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@dataclass(frozen=True, kw_only=True)
class Windowed(Op):
    """A window that slides. Each tuple has an entry for each spatial axis."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    after: Shape
    channels_last: bool = False

    def channels_first(self, tensor: Tensor) -> Shape:
        shape = tensor.shape
        counts = {len(self.strides), len(self.dilations), len(self.before), len(self.after)}
        need(counts == {tensor.rank - 2} != {0}, f"its window does not fit rank {tensor.rank}")
        need(tensor.rank <= 5, "it takes at most 3 spatial axes")
        need(min(*self.strides, *self.dilations) >= 1, "strides and dilations must be positive")
        return (shape[0], shape[-1], *shape[1:-1]) if self.channels_last else shape

    def spans(self, window: Sequence[Dim]) -> list[Dim]:
        return [(size - 1) * gap + 1 for size, gap in zip(window, self.dilations, strict=True)]

    def positions(self, space: Sequence[Dim], window: Sequence[Dim]) -> list[Dim]:
        axes = zip(space, self.before, self.after, self.spans(window), self.strides, strict=True)
        return [(size + a + b - span) // stride + 1 for size, a, b, span, stride in axes]

    def result(self, dtype: str, batch: Dim, channels: Dim, space: Sequence[Dim]) -> list[Type]:
        shape = (batch, *space, channels) if self.channels_last else (batch, channels, *space)
        return [Type(dtype, shape)]


@dataclass(frozen=True, kw_only=True)
class Conv(Windowed):
    """`(x, weights, [bias])`, padded with zeros. Weights are `[out, in/groups, *window]`."""

    groups: int = 1
    activation: Activation | None = None

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, weights, *bias = operands(inputs, 2, 3)
        batch, channels, *space = self.channels_first(x)
        filters, depth, *window = self.channels_first(weights)
        need_equal(channels, depth * self.groups, "the channels of the input and the weights")
        need(all(vector.rank == 1 for vector in bias), "its bias must be a vector")
        return self.result(common_dtype(inputs), batch, filters, self.positions(space, window))


@dataclass(frozen=True, kw_only=True)
class ConvTranspose(Windowed):
    """`(x, weights, [bias])`. Weights are `[in, out/groups, *window]`.

    `before` and `after` are cut from the full result; a negative one adds elements instead.
    """

    groups: int = 1
    activation: Activation | None = None

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, weights, *bias = operands(inputs, 2, 3)
        batch, channels, *space = self.channels_first(x)
        depth, filters, *window = self.channels_first(weights)
        need_equal(channels, depth, "the channels of the input and the weights")
        need(all(vector.rank == 1 for vector in bias), "its bias must be a vector")
        axes = zip(space, self.before, self.after, self.spans(window), self.strides, strict=True)
        sizes = [(size - 1) * stride + span - a - b for size, a, b, span, stride in axes]
        return self.result(common_dtype(inputs), batch, filters * self.groups, sizes)


@dataclass(frozen=True, kw_only=True)
class Pool(Windowed):
    """The `max` or `mean` of each window. Padding takes no part, and the mean of nothing is 0."""

    function: Literal["max", "mean"]
    window: tuple[int, ...]

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        batch, channels, *space = self.channels_first(x)
        need(len(self.window) == len(space), f"its window does not fit rank {x.rank}")
        return self.result(x.dtype, batch, channels, self.positions(space, self.window))


@dataclass(frozen=True)
class Resize(Op):
    """Resample to `shape`, with the coordinates and rounding that ONNX's Resize defines.

    `scales` has one for each axis; 0 stands for the ratio of the new size to the old. Where no size
    changes it is a copy whatever the scales, as in onnxruntime.
    """

    shape: Shape
    scales: tuple[float, ...]
    mode: Literal["nearest", "linear", "cubic"]
    coordinates: Coordinates
    rounding: Rounding = "round_prefer_floor"
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False
    keeps_axes = True

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        (x,) = operands(inputs, 1)
        need(x.rank == len(self.shape) == len(self.scales), "it cannot change the rank")
        return [Type(x.dtype, self.shape)]


@dataclass(frozen=True)
class GridSample(Op):
    """`(x, grid)`: sample `[batch, channels, *space]` at coordinates from -1 to 1."""

    mode: Literal["nearest", "linear", "cubic"]
    outside: Literal["zeros", "border", "reflection"]
    align_corners: bool

    def infer(self, inputs: Sequence[Tensor]) -> list[Type]:
        x, grid = operands(inputs, 2)
        ranks = (4,) if self.mode == "cubic" else (4, 5)
        need(x.rank == grid.rank and x.rank in ranks, f"it cannot sample rank {x.rank}")
        return [Type(common_dtype(inputs), (*x.shape[:2], *grid.shape[1:-1]))]
