"""Gives the shapes of the commonest layers directly, which is most of a trace's time otherwise.

torch takes each apart into many ops, and reasons about the strides of every one. Each function
here gives None for a call that is at all unusual, and raises at the sizes at which the layer does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.torch_internals import expression_of

_RESIZES = ("nearest", "nearest-exact", "bilinear", "bicubic")


def _are_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """By their formulas, so that nothing is assumed."""
    return [*map(expression_of, first)] == [*map(expression_of, second)]


def _image_like(input: Tensor, channels: int, sides: Sequence[Any]) -> Tensor:
    """It keeps the channels last in memory, where the input has them so."""
    if _are_same([input.stride(1)], [1]) and not _are_same([input.shape[1]], [1]):
        return input.new_empty((input.shape[0], *sides, channels)).permute(0, 3, 1, 2)
    return input.new_empty((input.shape[0], channels, *sides))


def _pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int) else value


def _conv2d(input: Tensor, weight: Tensor, *rest: Any, **named: Any) -> Tensor | None:
    if named or len(rest) != 5 or input.ndim != 4 or input.dtype != weight.dtype:
        return None
    window, groups = [weight.shape[2:], *map(_pair, rest[1:4])], rest[4]
    is_plain = all(len(each) == 2 and all(type(n) is int for n in each) for each in window)
    if not (is_plain and _are_same([input.shape[1]], [weight.shape[1] * groups])):
        return None
    sides = []
    for size, kernel, stride, padding, dilation in zip(input.shape[2:], *window, strict=True):
        room = size + 2 * padding - dilation * (kernel - 1) - 1
        if size < 1 or room < 0:
            raise RuntimeError("the kernel of a convolution is larger than its input")
        sides.append(room // stride + 1)
    return _image_like(input, weight.shape[0], sides)


def _batch_norm(input: Tensor, mean: Tensor | None, *rest: Any, **named: Any) -> Tensor | None:
    if mean is None or named.get("training", True) or input.ndim != 4:
        return None
    is_plain = _are_same(input.shape[1:2], mean.shape)
    return _image_like(input, len(mean), input.shape[2:]) if is_plain else None


def _layer_norm(input: Tensor, normalized_shape: Any, *rest: Any, **named: Any) -> Tensor | None:
    is_plain = _are_same(input.shape[-len(normalized_shape) :], normalized_shape)
    return input.new_empty(input.shape) if is_plain else None


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    is_plain = weight.ndim == 2 and input.dtype == weight.dtype
    is_plain = is_plain and (bias is None or _are_same(bias.shape, weight.shape[:1]))
    if is_plain and _are_same(input.shape[-1:], weight.shape[1:]):
        return input.new_empty((*input.shape[:-1], weight.shape[0]))
    return None


def _matmul(input: Tensor, other: Tensor, **named: Any) -> Tensor | None:
    if named or input.ndim != other.ndim or input.ndim < 2 or input.dtype != other.dtype:
        return None
    if _are_same([*input.shape[:-2], input.shape[-1]], other.shape[:-1]):
        return input.new_empty((*input.shape[:-1], other.shape[-1]))
    return None


def _interpolate(input: Tensor, **named: Any) -> Tensor | None:
    sides, factor = named.get("size"), named.get("scale_factor")
    if input.ndim != 4 or named.get("mode") not in _RESIZES or not input.is_floating_point():
        return None
    if sides is None and isinstance(factor, int | float) and factor % 1 == 0:
        sides = [side * int(factor) for side in input.shape[2:]]
    if not isinstance(sides, Sequence) or [*map(_is_size, sides)] != [True, True]:
        return None
    if any(side < 1 for side in (*input.shape[2:], *sides)):
        raise RuntimeError("an image that is resized must not be empty")
    return _image_like(input, input.shape[1], sides)


def _is_size(value: Any) -> bool:
    return isinstance(value, int | torch.SymInt)


LAYER_SHAPES: dict[Any, Callable[..., Tensor | None]] = {
    torch.conv2d: _conv2d,
    functional.batch_norm: _batch_norm,
    functional.layer_norm: _layer_norm,
    functional.linear: _linear,
    functional.interpolate: _interpolate,
    **dict.fromkeys([torch.matmul, Tensor.matmul], _matmul),
}
