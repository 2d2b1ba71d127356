"""Replaces calls that coremltools gets wrong, most by dropping an argument."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.backends.respelling.forms import by_name, floats, forms
from remodeler.backends.respelling.mode import Spellings


def _times(x: Any, factor: Any) -> Any:
    return x if isinstance(factor, int | float) and factor == 1 else x * factor


def _tensor(value: Any, like: Tensor) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(value, device=like.device)


def _add(input: Any, other: Any, alpha: Any = 1) -> Any:
    scaled = _times(other, alpha)
    return None if scaled is other else input + scaled


def _sub(input: Any, other: Any, alpha: Any = 1) -> Any:
    scaled = _times(other, alpha)
    return None if scaled is other else input - scaled


def _with_product(
    multiply: Callable[..., Tensor], input: Tensor, *pair: Tensor, **named: Any
) -> Tensor | None:
    """`beta * input + alpha * product`, in which a `beta` of 0 hides even NaN."""
    alpha, beta = named.pop("alpha", named.pop("value", 1)), named.pop("beta", 1)
    product: Tensor = _times(multiply(*pair, *named.values()), alpha)
    return product if beta == 0 else product + _times(input, beta)


def _addmm(input: Tensor, *pair: Tensor, **named: Any) -> Tensor | None:
    is_plain = named.get("alpha", 1) == named.get("beta", 1) == 1
    return None if is_plain else _with_product(torch.matmul, input, *pair, **named)


def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Tensor:
    rows, added = input.transpose(0, dim), _times(source, alpha).transpose(0, dim)
    return rows.index_put((index,), added, accumulate=True).transpose(0, dim)


def _div(input: Any, other: Any, rounding_mode: str | None = None) -> Tensor | None:
    """coremltools divides integers as floats, which count only to 2**24. Sizes stay below that."""
    if not (rounding_mode and isinstance(input, Tensor) and input.ndim):
        return None
    dtype = torch.result_type(input, other)
    if dtype.is_floating_point:
        return None
    if rounding_mode == "trunc":
        other = _tensor(other, input)
        size = _floor_div(input.abs(), other.abs(), dtype)
        return torch.where((input < 0) != (other < 0), -size, size)
    return _floor_div(input, other, dtype)


def _floor_div(top: Tensor, bottom: Any, dtype: torch.dtype) -> Tensor:
    rough = torch.floor_divide(top, bottom).to(dtype)
    return rough + torch.floor_divide(top - rough * bottom, bottom).to(dtype)


def _clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor | None:
    """coremltools takes tensors as bounds in the wrong order, and clips integers as floats."""
    if input.is_floating_point() and not any(isinstance(each, Tensor) for each in (min, max)):
        return None
    for bound, keep in ((min, torch.maximum), (max, torch.minimum)):
        input = input if bound is None else keep(input, _tensor(bound, input))
    return input


def _fmod(input: Tensor, other: Any) -> Tensor:
    rest = torch.ops.aten.remainder(input.abs(), abs(other))  # a form that is not respelt by fmod
    return torch.where(input < 0, -rest, rest)


def _over(input: Tensor, other: Any = 1.0) -> Tensor:
    """Core ML's own reciprocal adds 1e-4 to the divisor."""
    return torch.div(_tensor(other, input), input)


def _round(input: Tensor, decimals: int = 0) -> Tensor | None:
    return (input * 10.0**decimals).round() / 10.0**decimals if decimals else None


def _in_dtype(func: Any, input: Tensor, *args: Any, **named: Any) -> Any:
    """The input is cast first, and not the result."""
    if named.get("dtype") in (None, input.dtype):
        return None
    return func(input.to(named["dtype"]), *args, **named)


def _full_like(input: Tensor, fill_value: Any, **named: Any) -> Tensor | None:
    dtype = named.get("dtype") or input.dtype
    if dtype.is_floating_point or dtype is torch.bool or not isinstance(fill_value, float):
        return None
    return torch.full_like(input, int(fill_value), **named)


def _variance(
    power: float, input: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Tensor | None:
    """coremltools drops a `correction`, and with no `dim` even the usual one."""
    correction = 1 if correction is None else correction
    if isinstance(dim, bool) or (dim is not None and correction in (0, 1)):
        return None
    dim = list(range(input.ndim)) if dim is None else dim
    squares = (input - input.mean(dim, keepdim=True)).square().sum(dim, keepdim=keepdim)
    count = torch.ones_like(input).sum(dim, keepdim=keepdim)
    return (squares / (count - float(correction)).clamp(min=0.0)).pow(power)


def _log_softmax(input: Tensor, dim: int | None, dtype: Any = None, _stacklevel: int = 0) -> Any:
    """coremltools takes the log of a softmax, which loses whatever is below -103."""
    if dim is None:
        return None
    x = input.to(dtype) if isinstance(dtype, torch.dtype) else input
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _rms_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """coremltools divides by the greatest value first, which is NaN for a row of zeros."""
    x, axes = input.float(), list(range(-len(normalized_shape), 0))
    eps = torch.finfo(x.dtype).eps if eps is None else float(eps)
    normed = (x / (x.square().mean(axes, keepdim=True) + eps).sqrt()).to(input.dtype)
    return normed if weight is None else normed * weight


def _elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return functional.elu(input, float(alpha), inplace)


def _celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    result = torch.where(input > 0, input, ((input / float(alpha)).exp() - 1) * float(alpha))
    return input.copy_(result) if inplace else result


def _log(input: Tensor) -> Tensor:
    """Core ML's own adds 1e-45 to its argument."""
    (x,) = floats(input)
    return torch.where(x == 0, -torch.inf, x.log())


def _causal_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **named: Any,
) -> Tensor | None:
    """Its own mask is -30,000, which a large score outweighs."""
    if not is_causal:
        return None
    rows, columns = (torch.arange(each.shape[-2], device=each.device) for each in (query, key))
    seen = columns <= rows.unsqueeze(1)
    return functional.scaled_dot_product_attention(query, key, value, seen, dropout_p, **named)


def _searchsorted(sorted_sequence: Tensor, input: Any, *, sorter: Any = None, **named: Any) -> Any:
    if sorter is None:
        return None
    return torch.searchsorted(sorted_sequence.gather(-1, sorter), input, **named)


def _flat_place(find: Any, input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """With no `dim`, coremltools would search the last axis only."""
    if dim is not None:
        return None
    place = find(input.reshape(-1), 0)
    return place.reshape([1] * input.ndim) if keepdim else place


_BY_NAME: dict[str, Callable[..., Any]] = {
    "add": _add,
    "sub": _sub,
    "subtract": lambda input, other, alpha=1: input - _times(other, alpha),
    "rsub": lambda input, other, alpha=1: _sub(other, input, alpha),
    "addmm": _addmm,
    "baddbmm": _addmm,
    "addmv": partial(_with_product, lambda mat, vec: (mat * vec).sum(1)),
    "addbmm": partial(_with_product, lambda a, b: (a @ b).sum(0)),
    "addr": partial(_with_product, torch.outer),
    "addcmul": partial(_with_product, torch.mul),
    "addcdiv": partial(_with_product, torch.div),
    "index_add": _index_add,
    "div": _div,
    "divide": _div,
    "floor_divide": partial(_div, rounding_mode="floor"),
    "true_divide": lambda input, other: input / other,
    "clamp clip": _clamp,
    "fmod": _fmod,
    "reciprocal": _over,
    "rsqrt": lambda input: _over(input.sqrt()),
    "round": _round,
    "full_like": _full_like,
    "var": partial(_variance, 1.0),
    "std": partial(_variance, 0.5),
    "log_softmax": _log_softmax,
    "rms_norm": _rms_norm,
    "argmax": partial(_flat_place, torch.argmax),
    "argmin": partial(_flat_place, torch.argmin),
    "searchsorted": _searchsorted,
    "log": _log,
    "log2": lambda input: input.log() / math.log(2),
    "log10": lambda input: input.log() / math.log(10),
    "scaled_dot_product_attention": _causal_attention,
}
KEYWORDS: Spellings = {
    **by_name(_BY_NAME),
    **{
        func: partial(_in_dtype, func) for func in forms("sum", "mean", "prod", "cumsum", "cumprod")
    },
    Tensor.__floordiv__: partial(_div, rounding_mode="floor"),
    Tensor.__rtruediv__: _over,
    functional.elu: _elu,
    functional.celu: _celu,
}
