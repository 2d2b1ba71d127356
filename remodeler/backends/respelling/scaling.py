"""ONNX's `Resize` multiplies a size by its factor in float32, and torch in float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from remodeler.backends.respelling.forms import each_axis
from remodeler.backends.respelling.mode import Spellings
from remodeler.providers.pytorch.trace.size_formulas import short_fraction
from remodeler.providers.pytorch.trace.size_tensors import scaled_size


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    factors = each_axis(scale_factor, input)
    if not all(isinstance(f, int | float) for f in factors) or all(map(short_fraction, factors)):
        return None
    sizes = [scaled_size(old, by) for old, by in zip(input.shape[2:], factors, strict=True)]
    if recompute_scale_factor or align_corners or mode == "area":  # it decides only the size
        return functional.interpolate(input, sizes, None, mode, align_corners, None, antialias)
    ample = [_rounded_up(factor) for factor in factors]
    result = functional.interpolate(input, None, ample, mode, align_corners, None, antialias)
    for axis, new in enumerate(sizes, 2):
        result = result.narrow(axis, 0, new)
    return result


def _rounded_up(factor: float) -> float:
    """With it, the result may be one place too long, and is never too short."""
    near = np.float32(factor)
    return float(near if float(near) >= factor else np.nextafter(near, np.float32(np.inf)))


SCALING: Spellings = {functional.interpolate: _interpolate}
