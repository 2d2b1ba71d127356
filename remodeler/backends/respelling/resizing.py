"""Replaces the resizes that Core ML lacks: to a computed size, by a fraction, antialiased."""

from __future__ import annotations

from typing import Any

import torch
from torch import SymInt, Tensor
from torch.nn import functional

from remodeler.backends.respelling.forms import each_axis
from remodeler.backends.respelling.mode import Spellings
from remodeler.providers.pytorch.trace.size_tensors import scaled_size

_LINEAR = ("linear", "bilinear", "trilinear")


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor | None:
    if mode not in ("nearest", *_LINEAR) or (antialias and align_corners):
        return None
    factors = each_axis(scale_factor, input)
    if size is None:
        if not all(isinstance(each, int | float) for each in factors):
            return None
        if all(each % 1 == 0 for each in factors):
            return None
        sizes = [scaled_size(old, by) for old, by in zip(input.shape[2:], factors, strict=True)]
    else:
        sizes = list(each_axis(size, input))
        if not (antialias or any(isinstance(each, SymInt) for each in (*sizes, *input.shape[2:]))):
            return None
    for axis, (new, factor) in enumerate(zip(sizes, factors, strict=True), 2):
        places = torch.arange(new, device=input.device).float()
        # As tensors, so that the graph computes them in float32, as torch's kernels do.
        old, new = (torch.zeros_like(places) + each for each in (input.shape[axis], new))
        keeps_factor = factor is not None and not recompute_scale_factor
        step = torch.zeros_like(places) + 1 / factor if keeps_factor else old / new
        if mode == "nearest":
            input = _take(input, axis, (places * step).floor(), old)
            continue
        if antialias:
            input = _averaged(input, axis, (places + 0.5) * step, step.clamp(min=1.0))
            continue
        # Whole numbers alone keep this out of float16: see `coreml/conversion.py`.
        if align_corners:
            source = places * (old - 1) / (new - 1).clamp(min=1)
        elif keeps_factor:
            source = ((places + 0.5) * step - 0.5).clamp(min=0)
        else:
            source = (((2 * places + 1) * old - new) / (2 * new)).clamp(min=0)
        below = source.floor()
        share = (source - below).to(input.dtype).reshape(-1, *[1] * (input.ndim - axis - 1))
        low, high = _take(input, axis, below, old), _take(input, axis, below + 1, old)
        input = low * (1 - share) + high * share
    return input


def _averaged(input: Tensor, axis: int, centres: Tensor, reach: Tensor) -> Tensor:
    """Each place is a mean under a triangle, which is wider where the axis shrinks."""
    places = torch.arange(input.shape[axis], device=input.device).float().unsqueeze(1) + 0.5
    weights = (1 - (places - centres).abs() / reach).clamp(min=0.0)
    weights = (weights / weights.sum(0, keepdim=True)).to(input.dtype)
    return (input.transpose(axis, -1) @ weights).transpose(axis, -1)


def _take(input: Tensor, axis: int, places: Tensor, size: Tensor) -> Tensor:
    return input.index_select(axis, torch.minimum(places, size - 1).long())


RESIZING: Spellings = {functional.interpolate: _interpolate}
