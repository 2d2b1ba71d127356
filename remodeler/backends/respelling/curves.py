"""Replaces functions that converters write in a form which overflows, or loses a small argument."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.backends.respelling.forms import by_name, floats
from remodeler.backends.respelling.mode import Spellings

_LN2 = math.log(2)


def _near_zero(x: Tensor, terms: Sequence[float], elsewhere: Tensor) -> Tensor:
    """`terms` are those of x, x², x³ and x⁴. The fifth power is then lost in rounding."""
    series: Any = terms[-1]
    for term in reversed(terms[:-1]):
        series = x * series + term
    return torch.where(x.abs() < torch.finfo(x.dtype).eps ** 0.2, x * series, elsewhere)


def _expm1(input: Tensor) -> Tensor:
    (x,) = floats(input)
    return _near_zero(x, (1.0, 1 / 2, 1 / 6, 1 / 24), x.exp() - 1)


def _log1p(input: Tensor) -> Tensor:
    (x,) = floats(input)
    return _near_zero(x, (1.0, -1 / 2, 1 / 3, -1 / 4), (x + 1).log())


def _log_sigmoid(input: Tensor) -> Tensor:
    return input.clamp(max=0.0) - (-input.abs()).exp().log1p()


def _logaddexp(input: Tensor, other: Tensor) -> Tensor:
    a, b = floats(input, other)
    gap = torch.where(a == b, 0.0, (a - b).abs())  # two infinities have no difference
    return torch.maximum(a, b) + (-gap).exp().log1p()


def _logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    (x,) = floats(input)
    largest = torch.finfo(x.dtype).max
    top = x.amax(dim, keepdim=True).clamp(-largest, largest)
    return (x - top).exp().sum(dim, keepdim=keepdim).log() + top.amax(dim, keepdim=keepdim)


def _logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """No one shift suits every prefix, so each is summed by itself."""
    rows = input.transpose(dim, -1)
    places = torch.arange(rows.shape[-1], device=input.device)
    prefixes = torch.where(places <= places.unsqueeze(1), rows.unsqueeze(-2), -torch.inf)
    return prefixes.logsumexp(-1).transpose(dim, -1)


def _softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor | None:
    if beta == 1 and threshold >= 16:  # from there on, softplus(x) is x in float32
        return None
    scaled = _widened(input) * float(beta)
    soft = (functional.softplus(scaled) / float(beta)).to(input.dtype)
    return torch.where(scaled > float(threshold), input, soft)


def _atan2(input: Tensor, other: Tensor) -> Tensor:
    y, x = floats(input, other)
    slope = torch.where(y == 0, y, y / x).atan()
    turned = torch.where(_is_negative(y), slope - math.pi, slope + math.pi)
    return torch.where(_is_negative(x), turned, slope)


def _angle(input: Tensor) -> Tensor | None:
    return torch.atan2(*torch.view_as_real(input).unbind(-1)[::-1]) if input.is_complex() else None


def _is_negative(input: Tensor) -> Tensor:
    """Also -0, whose reciprocal is minus infinity."""
    (x,) = floats(input)
    return torch.logical_or(x < 0, torch.ones_like(x) / x < 0)


def _copysign(input: Tensor, other: Any) -> Tensor:
    x, sign = floats(input, other)
    return torch.where(_is_negative(sign), -x.abs(), x.abs())


def _times_log(log: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def product(input: Any, other: Any) -> Tensor:
        x, y = floats(input, other)
        return torch.where(x == 0, 0.0, x * log(y))

    return product


def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Any:
    """Each norm is held above `eps`, and not their product."""
    a, b = (
        x / x.square().sum(dim, keepdim=True).sqrt().clamp(min=float(eps))
        for x in torch.broadcast_tensors(*map(_widened, (x1, x2)))  # type: ignore[no-untyped-call]
    )
    return (a * b).sum(dim).to(torch.result_type(x1, x2))


def _widened(x: Tensor) -> Tensor:
    """torch computes a step within an op of 16 bits in float32."""
    return x.float() if x.itemsize == 2 else x


def _cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: Any = None) -> Any:
    """Converters take a product of matrices, which cancels in float32, and needs `p` to be 2."""
    if p != 2:
        return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)
    a, b = x1.double(), x2.double().transpose(-2, -1)
    squares = (a * a).sum(-1, keepdim=True) + (b * b).sum(-2, keepdim=True) - 2 * (a @ b)
    return squares.to(x1.dtype).clamp(min=0.0).sqrt()


def _isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    a, b = floats(input, other)
    gap = (a - b).abs()
    is_near = torch.logical_and(gap <= b.abs() * rtol + atol, gap * 0 == 0)
    return torch.logical_or(a == b, is_near)


def _cross_entropy_of_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    share = 1 if pos_weight is None else (pos_weight - 1) * target + 1
    loss = (1 - target) * input - _log_sigmoid(input) * share
    loss = loss if weight is None else loss * weight
    return loss if reduction == "none" else loss.sum() if reduction == "sum" else loss.mean()


CURVES = by_name(
    {
        "expm1": _expm1,
        "log1p": _log1p,
        "logsigmoid log_sigmoid": _log_sigmoid,
        "logaddexp": _logaddexp,
        "logaddexp2": lambda input, other: torch.logaddexp(input * _LN2, other * _LN2) / _LN2,
        "logsumexp": _logsumexp,
        "logcumsumexp": _logcumsumexp,
        "softplus": _softplus,
        "atan2 arctan2": _atan2,
        "angle": _angle,
        "signbit": _is_negative,
        "copysign": _copysign,
        "cosine_similarity": _cosine_similarity,
        "cdist": _cdist,
        "isclose": _isclose,
        "xlogy": _times_log(torch.log),
        "xlog1py": _times_log(torch.log1p),
    }
)
LOSSES: Spellings = {functional.binary_cross_entropy_with_logits: _cross_entropy_of_logits}
