"""Computes dims in a way that each tracer follows."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import torch

from remodeler.dims import Dim, symbols_of
from remodeler.dims.expr import Call, terms_of


def computed(dim: Dim, sizes: Mapping[str, Any]) -> Any:
    """As `evaluate`, whose `min` and `max` would freeze a traced size. Sizes may be tensors."""
    if isinstance(dim, int):
        return dim
    terms = []
    for monomial, scale in terms_of(dim):
        factors = [_factor(each, sizes) for each in monomial]
        terms.append(reduce(operator.mul, factors if factors and scale == 1 else [*factors, scale]))
    return reduce(operator.add, terms)


def as_tensor(dim: Dim, sizes: Mapping[str, Any], device: torch.device) -> torch.Tensor:
    """Of shape [1]. The graph computes it, so the tracer has no formula to reason about."""
    zero = torch.zeros(1, dtype=torch.int64, device=device)
    if isinstance(dim, int):
        return zero + dim
    return zero + computed(dim, {name: zero + sizes[name] for name in sorted(symbols_of(dim))})  # type: ignore[no-any-return]


def floored(top: Any, bottom: Any) -> Any:
    if isinstance(top, torch.Tensor):
        return torch.div(top, bottom, rounding_mode="floor")
    return top // bottom


def _factor(factor: str, sizes: Mapping[str, Any]) -> Any:
    if not isinstance(factor, Call):
        return sizes[factor]
    values = [computed(arg, sizes) for arg in factor.args]
    if factor.op in ("//", "%"):
        return floored(*values) if factor.op == "//" else values[0] % values[1]
    like = next((each for each in values if isinstance(each, torch.Tensor)), None)
    if like is None:
        return reduce(torch.sym_min if factor.op == "min" else torch.sym_max, values)
    tensors = (each if isinstance(each, torch.Tensor) else like * 0 + each for each in values)
    return reduce(torch.minimum if factor.op == "min" else torch.maximum, tensors)
