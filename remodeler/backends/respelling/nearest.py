"""Makes a nearest resize pick torch's pixels. Runtimes divide where torch multiplies, and round."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from remodeler.backends.respelling.forms import each_axis
from remodeler.backends.respelling.mode import Spellings
from remodeler.providers.pytorch.trace.size_formulas import short_fraction
from remodeler.providers.pytorch.trace.size_tensors import scaled_size

_ANY_LENGTH = 2**18  # no picture is longer


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor | None:
    olds, is_exact = input.shape[2:], mode == "nearest-exact"
    factors = each_axis(scale_factor, input)
    if not mode.startswith("nearest") or not all(
        isinstance(f, int | float | None) for f in factors
    ):
        return None
    news = each_axis(size, input) if size is not None else [*map(scaled_size, olds, factors)]
    factors = [None] * len(olds) if recompute_scale_factor else factors
    if not is_exact and all(map(_is_picked_alike, olds, news, factors)):
        return None
    for axis, (old, new, factor) in enumerate(zip(olds, news, factors, strict=True), 2):
        # As tensors, so that the graph computes in float32, as torch's kernels do.
        places = torch.arange(new, device=input.device).float()
        zero = torch.zeros_like(places)
        step = zero + 1 / factor if factor else (zero + old) / (zero + new)
        picked = ((places + 0.5 if is_exact else places) * step).floor()
        input = input.index_select(axis, torch.minimum(picked, zero + old - 1).long())
    return input


def _is_picked_alike(old: Any, new: Any, factor: float | None) -> bool:
    """Then the format's own resize is kept, which devices run faster."""
    if factor:
        ratio = short_fraction(factor)
        return ratio is not None and _agree(_ANY_LENGTH, ratio.denominator, ratio.numerator)
    if isinstance(old, int) and isinstance(new, int):
        return _agree(new, old, new)
    if isinstance(old, Tensor) or isinstance(new, Tensor):  # TorchScript knows no formula for them
        return False
    return any(statically_known_true(new == old * 2**power) for power in range(6))


@cache
def _agree(count: int, old: int, new: int) -> bool:
    """Whether torch's product, a runtime's quotient and exact arithmetic pick the same places."""
    places, a, b = np.arange(count, dtype=np.float32), np.float32(old), np.float32(new)
    exact = np.arange(count) * old // new
    return all((np.floor(each) == exact).all() for each in (places * (a / b), places / (b / a)))


NEAREST: Spellings = {functional.interpolate: _interpolate}
