"""Resizing and sampling, on the last two axes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from remodeler.appliers.examples import Array
from remodeler.backends.coreml.mil.elementwise import Ops


def _grid(old: int, new: int, mode: str) -> Any:
    """Where along an axis of the input each place of the output lies."""
    places = np.arange(new)
    if mode == "DEFAULT":
        return places * old / new
    if mode == "UNALIGN_CORNERS":
        return (places + 0.5) * old / new - 0.5
    if mode == "OFFSET_CORNERS":
        return (places + 0.5) * max(1, old - 1) / new
    if mode == "ALIGN_CORNERS" and new == 1:
        return places + (old - 1) / 2
    return places * (old - 1) / max(new - 1, 1)


def _bilinear(
    x: Array,
    target_size_height: Any = 1,
    target_size_width: Any = 1,
    sampling_mode: str = "DEFAULT",
) -> Array:
    for axis, size in ((-2, target_size_height), (-1, target_size_width)):
        last = x.shape[axis] - 1
        grid = _grid(last + 1, int(size), sampling_mode).clip(0, last)
        below = grid.astype(int)
        share = (grid - below).astype(x.dtype).reshape(-1, *[1] * (-1 - axis))
        x = x.take(below, axis) * (1 - share) + x.take(np.minimum(below + 1, last), axis) * share
    return x


def _nearest(x: Array, target_size_height: Any, target_size_width: Any) -> Array:
    for axis, size in ((-2, int(target_size_height)), (-1, int(target_size_width))):
        x = x.take(np.arange(size) * x.shape[axis] // size, axis)
    return x


def _scaled(x: Array, *factors: Any) -> list[int]:
    return [
        int(np.float32(n) * np.float32(by)) for n, by in zip(x.shape[-2:], factors, strict=True)
    ]


def _upsample_bilinear(
    x: Array,
    scale_factor_height: Any = 1,
    scale_factor_width: Any = 1,
    align_corners: Any = True,
    half_pixel_centers: Any = True,
) -> Array:
    unaligned = "UNALIGN_CORNERS" if half_pixel_centers else "DEFAULT"
    height, width = _scaled(x, scale_factor_height, scale_factor_width)
    return _bilinear(x, height, width, "STRICT_ALIGN_CORNERS" if align_corners else unaligned)


def _resample(
    x: Array,
    coordinates: Array,
    sampling_mode: str,
    padding_mode: str,
    padding_value: Any,
    coordinates_mode: str,
    align_corners: Any,
) -> Any:
    padding, outside = ("zeros", padding_value) if padding_mode == "constant" else ("border", 0)
    image, grid = torch.tensor(x - outside), torch.tensor(coordinates).float()
    y = torch.nn.functional.grid_sample(image, grid, sampling_mode, padding, bool(align_corners))
    return y.numpy() + outside


OPS: Ops = {
    "resample": _resample,
    "resize_bilinear": _bilinear,
    "resize_nearest_neighbor": _nearest,
    "upsample_bilinear": _upsample_bilinear,
    "upsample_nearest_neighbor": lambda x, scale_factor_height=1, scale_factor_width=1: _nearest(
        x, *_scaled(x, scale_factor_height, scale_factor_width)
    ),
}
# The values of a parameter that are computed here, where MIL has more.
CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "resample": {
        "padding_mode": ("constant", "border"),
        "coordinates_mode": ("normalized_minus_one_to_one",),
    }
}
