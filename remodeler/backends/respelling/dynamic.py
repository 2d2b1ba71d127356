"""At dynamic sizes, litert-torch converts only some ops. These common ones are put in those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.forms import by_name


def _of_floats(spelling: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(spelling)
    def call(input: Tensor, *args: Any, **named: Any) -> Any:
        return spelling(input, *args, **named) if input.is_floating_point() else None

    return call


def _clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor | None:
    if not all(isinstance(each, int | float | None) for each in (min, max)):
        return None
    if min is not None:
        input = torch.maximum(input, torch.tensor(min, dtype=input.dtype))
    return input if max is None else torch.minimum(input, torch.tensor(max, dtype=input.dtype))


def _sigmoid(input: Tensor) -> Tensor:
    return torch.tensor(1, dtype=input.dtype) / (torch.exp(-input) + 1)


def _hardsigmoid(input: Tensor) -> Tensor:
    return (input + 3).clamp(0, 6) / 6


def _layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    axes = list(range(input.ndim - len(normalized_shape), input.ndim))
    centred = input - input.mean(axes, keepdim=True)
    scaled = centred * ((centred * centred).mean(axes, keepdim=True) + eps).rsqrt()
    scaled = scaled if weight is None else scaled * weight
    return scaled if bias is None else scaled + bias


_SPELLINGS: dict[str, Callable[..., Any]] = {
    "relu": lambda input: _clamp(input, 0),
    "relu6": lambda input: _clamp(input, 0, 6),
    "hardtanh": lambda input, min_val=-1, max_val=1: _clamp(input, min_val, max_val),
    "clamp clip": _clamp,
    "sigmoid": _sigmoid,
    "silu": lambda input: input * _sigmoid(input),
    "leaky_relu": lambda input, negative_slope=0.01: input.where(input > 0, input * negative_slope),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda input: input * _hardsigmoid(input),
    "layer_norm": _layer_norm,
}
AT_DYNAMIC_SIZES = by_name({names: _of_floats(each) for names, each in _SPELLINGS.items()})
