"""Divides integers for the phones.

ExecuTorch gives a remainder the wrong sign, and takes some quotients in floats. LiteRT divides
int64 in 32 bits.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.forms import by_name, type_of


def _integer_type(input: Any, other: Any) -> torch.dtype | None:
    if not all(isinstance(each, Tensor | int | torch.SymInt) for each in (input, other)):
        return None
    dtype = type_of(input, other)
    return None if dtype.is_floating_point or dtype.is_complex else dtype


def _div(input: Any, other: Any, rounding_mode: str | None = None) -> Any:
    if not (rounding_mode and _integer_type(input, other)):
        return None
    whole = input // other
    if rounding_mode == "floor":
        return whole
    return whole + torch.logical_and(whole < 0, whole * other != input).to(whole.dtype)


def _remainder(rounding_mode: str, input: Any, other: Any) -> Any:
    whole = _div(input, other, rounding_mode)
    return None if whole is None else input - whole * other


def _long_division(input: Any, other: Any) -> Tensor | None:
    """Each quotient in float32 gives 22 more bits of the whole."""
    if _integer_type(input, other) != torch.int64:
        return None
    whole = torch.tensor(0)
    rest, divisor = (x.long() if isinstance(x, Tensor) else whole + x for x in (input, other))
    for _ in range(3):
        digit = (rest.float() / divisor.float()).long()
        whole, rest = whole + digit, rest - digit * divisor
    rest, size = torch.where(divisor < 0, 0 - rest, rest), divisor.abs()
    return whole + (rest >= size).long() - (rest < 0).long() - (rest < 0 - size).long()


def _ratio(input: Any, other: Any) -> Any:
    if _integer_type(input, other) != torch.int64 or not isinstance(input, Tensor):
        return None
    return input.float() / (other.float() if isinstance(other, Tensor) else other)


BY_FLOORS = by_name(
    {
        "div divide": _div,
        "remainder __mod__": partial(_remainder, "floor"),
        "__rmod__": lambda input, other: _remainder("floor", other, input),
        "fmod": partial(_remainder, "trunc"),
    }
)
LONG_DIVISION = by_name(
    {
        "div divide true_divide __truediv__": _ratio,
        "floor_divide __floordiv__": _long_division,
        "__rfloordiv__": lambda input, other: _long_division(other, input),
    }
)
