"""Resize, as a weighted gather along one axis after another, and GridSample."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.registry import Kernel, Site, ints, kernel


@kernel(ops.Resize)
def _resize(op: ops.Resize, site: Site) -> Kernel:
    shape = ints(op.shape)

    def run(x: Tensor) -> Tensor:
        if x.shape == shape:
            return x
        if 0 in shape:
            return x.new_empty(shape)
        axes = [a for a, n in enumerate(x.shape) if n != shape[a] or op.scales[a] not in (0, 1)]
        if (y := _as_image(op, x, axes)) is not None:
            return y
        for axis in reversed(axes):  # inner axes first, while there is least to gather
            places = _places(op, x.shape[axis], shape[axis], op.scales[axis])
            x = (_nearest if op.mode == "nearest" else _interpolated)(op, x, axis, places)
        return x

    return run


def _as_image(op: ops.Resize, x: Tensor, axes: list[int]) -> Tensor | None:
    """torch's own kernel, for an image that grows by whole factors in a way that torch has."""
    if x.ndim != 4 or axes not in ([2, 3], [1, 2]) or x.dtype != torch.float32:
        return None
    size = [ints(op.shape)[axis] for axis in axes]
    for axis, new in zip(axes, size, strict=True):
        if new % x.shape[axis] or op.scales[axis] not in (0, new // x.shape[axis]):
            return None
    image = x if axes == [2, 3] else x.permute(0, 3, 1, 2)
    if (op.mode, op.coordinates, op.rounding) == ("nearest", "asymmetric", "floor"):
        y = functional.interpolate(image, size, mode="nearest-exact")
    elif op.mode == "linear" and op.coordinates != "asymmetric":
        aligned = op.coordinates == "align_corners"
        y = functional.interpolate(image, size, mode="bilinear", align_corners=aligned)
    else:
        return None
    return y if axes == [2, 3] else y.permute(0, 2, 3, 1)


def _places(op: ops.Resize, old: int, new: int, given: float) -> Tensor:
    """Where each new element lies among the old. In float32, which decides onnxruntime's ties."""
    index = torch.arange(new, dtype=torch.float32)
    scale = torch.full_like(index, given) if given else torch.full_like(index, new) / old
    if op.coordinates == "asymmetric":
        return index / scale
    if new == 1 and op.coordinates in ("align_corners", "pytorch_half_pixel"):
        return index
    if op.coordinates == "align_corners":
        return index * (old - 1) / (new - 1)
    if op.coordinates == "half_pixel_symmetric":
        return old / 2 * (1 - new / (scale * old)) + (index + 0.5) / scale - 0.5
    return (index + 0.5) / scale - 0.5


def _nearest(op: ops.Resize, x: Tensor, axis: int, places: Tensor) -> Tensor:
    match op.rounding:
        case "round_prefer_floor":
            whole = (places - 0.5).ceil()
        case "round_prefer_ceil":
            whole = (places + 0.5).floor()
        case "floor" | "ceil":
            whole = getattr(places, op.rounding)()
    return x.index_select(axis, whole.long().clamp(0, x.shape[axis] - 1))


def _interpolated(op: ops.Resize, x: Tensor, axis: int, places: Tensor) -> Tensor:
    size, reach = x.shape[axis], 1 if op.mode == "linear" else 2
    taps = places.floor().long() + torch.arange(1 - reach, 1 + reach)[:, None]
    gaps, a = (taps - places.double()).abs(), op.cubic_coefficient
    if op.mode == "linear":
        weights = 1 - gaps
    else:
        near = ((a + 2) * gaps - (a + 3)) * gaps * gaps + 1
        weights = torch.where(gaps <= 1, near, a * (((gaps - 5) * gaps + 8) * gaps - 4))
    if op.exclude_outside:
        weights = weights * ((taps >= 0) & (taps < size))
        weights = weights / weights.sum(0)
    weights = weights.to(torch.promote_types(x.dtype, torch.float32))
    along = (-1, *[1] * (x.ndim - axis - 1))
    pairs = zip(taps.clamp(0, size - 1), weights, strict=True)
    first, *rest = (x.index_select(axis, tap) * weight.reshape(along) for tap, weight in pairs)
    total: Tensor = sum(rest, first)
    return total.to(x.dtype)


@kernel(ops.GridSample)
def _grid_sample(op: ops.GridSample, site: Site) -> Kernel:
    mode = op.mode if op.mode == "nearest" else f"bi{op.mode}"
    return lambda x, grid: functional.grid_sample(x, grid, mode, op.outside, op.align_corners)
