"""A resize to a size that is computed, as of a skip connection. Core ML takes only a scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import SymInt, Tensor
from torch.nn import functional

from remodeler.backends.respelling.mode import Spellings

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
    sizes = size if isinstance(size, Sequence) else [size] * (input.ndim - 2)
    if (
        size is None
        or antialias
        or mode not in ("nearest", *_LINEAR)
        or not any(isinstance(each, SymInt) for each in (*sizes, *input.shape[2:]))
    ):
        return None
    for axis, new in enumerate(sizes, 2):
        places = torch.arange(new, device=input.device).float()
        # As tensors, so that the graph computes them in float32, as torch's kernels do.
        old, new = (torch.zeros_like(places) + each for each in (input.shape[axis], new))
        if mode == "nearest":
            input = _take(input, axis, (places * (old / new)).floor(), old)
            continue
        # Whole numbers alone keep this out of float16: see `coreml/precision.py`.
        if align_corners:
            source = places * (old - 1) / (new - 1).clamp(min=1)
        else:
            source = (((2 * places + 1) * old - new) / (2 * new)).clamp(min=0)
        below = source.floor()
        share = (source - below).to(input.dtype)[(..., *[None] * (input.ndim - axis - 1))]
        low, high = _take(input, axis, below, old), _take(input, axis, below + 1, old)
        input = low * (1 - share) + high * share
    return input


def _take(input: Tensor, axis: int, places: Tensor, size: Tensor) -> Tensor:
    return input.index_select(axis, torch.minimum(places, size - 1).long())


RESIZING: Spellings = {functional.interpolate: _interpolate}
