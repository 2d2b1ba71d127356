"""XNNPACK's reciprocal root of 0 is NaN. This one is in ops that XNNPACK takes too."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.forms import by_name

_FLOAT32 = torch.finfo(torch.float32)


def _rsqrt(input: Tensor) -> Tensor | None:
    if input.dtype != torch.float32:
        return None
    return input.clamp(_FLOAT32.smallest_normal, _FLOAT32.max).sqrt() / input


def _pow(input: Any, exponent: Any) -> Tensor | None:
    is_root = isinstance(input, Tensor) and isinstance(exponent, float) and exponent == -0.5
    return _rsqrt(input) if is_root else None


ROOTS = by_name({"rsqrt": _rsqrt, "pow __pow__": _pow})
