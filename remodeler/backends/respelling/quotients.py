"""Replaces the whole quotient and the remainder, which converters take from `a / b`.

That division rounds, so `1.0 // 0.1` would be 10, where torch and Python give 9.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import SymInt, Tensor

from remodeler.backends.respelling.forms import by_name, floats, type_of
from remodeler.torch_internals import is_jit_tracing


def _is_data(*operands: Any) -> bool:
    """Sizes are left to the tracer. TorchScript's gives them as tensors with no axis."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    is_real = any(each.ndim or not is_jit_tracing() for each in tensors)
    return is_real and all(isinstance(each, Tensor | int | float | SymInt) for each in operands)


def _of_floats(compute: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor | None]:
    def spelling(input: Any, other: Any) -> Tensor | None:
        if not (_is_data(input, other) and type_of(input, other).is_floating_point):
            return None
        dtype, pair = type_of(input, other), [input, other]
        if dtype.itemsize == 2:  # torch computes these in float32 too
            pair = [each.float() if isinstance(each, Tensor) else each for each in pair]
        return compute(*floats(*pair)).to(dtype)

    return spelling


@_of_floats
def _remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = torch.fmod(a, b)
    return torch.where(rest * b.sign() < 0, rest + b, rest)


@_of_floats
def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    rest = torch.fmod(a, b)
    whole = ((a - rest) / b).round()
    return torch.where(b == 0, a / b, torch.where(rest * b.sign() < 0, whole - 1, whole))


@_of_floats
def _truncated(a: Tensor, b: Tensor) -> Tensor:
    quotient = a / b
    return torch.where(quotient < 0, quotient.ceil(), quotient.floor())


def _div(input: Any, other: Any, rounding_mode: str | None = None) -> Tensor | None:
    rounded = {"floor": _floor_divide, "trunc": _truncated}.get(rounding_mode or "")
    return rounded(input, other) if rounded else None


def _integer_div(input: Any, other: Any, rounding_mode: str | None = None) -> Tensor | None:
    """One exporter divides in float32, and the other rounds `//` towards zero."""
    if not (rounding_mode and _is_data(input, other) and isinstance(input, Tensor)):
        return None
    other = input.new_zeros(()) + other if isinstance(other, SymInt) else other
    rest = (torch.remainder if rounding_mode == "floor" else torch.fmod)(input, other)
    return torch.floor_divide(input - rest, other)


QUOTIENTS = by_name(
    {
        "div divide": _div,
        "floor_divide __floordiv__": _floor_divide,
        "__rfloordiv__": lambda input, other: _floor_divide(other, input),
        "remainder __mod__": _remainder,
        "__rmod__": lambda input, other: _remainder(other, input),
    }
)
INTEGER_DIVISION = by_name({"div divide": _integer_div})
INTEGER_FLOORS = by_name(
    {"floor_divide __floordiv__": partial(_integer_div, rounding_mode="floor")}
)
