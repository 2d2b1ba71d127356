"""ONNX's scatter has no mean, always counts the old value, and takes no surplus of new ones."""

from __future__ import annotations

import torch
from torch import Tensor

from remodeler.backends.respelling.mode import Spellings
from remodeler.torch_internals import is_jit_tracing, is_known


def _neutral(reduce: str, dtype: torch.dtype) -> float:
    if reduce == "prod":
        return 1
    if dtype.is_floating_point:
        return -torch.inf if reduce == "amax" else torch.inf
    return torch.iinfo(dtype).min if reduce == "amax" else torch.iinfo(dtype).max


def _scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True
) -> Tensor | None:
    if input.dtype == torch.bool or not input.ndim:
        return None
    for axis, size in enumerate(index.shape):
        if is_jit_tracing() or not is_known(size == src.shape[axis]):
            src = src[(*[slice(None)] * axis, slice(size))]
    if reduce not in ("sum", "mean"):
        if not include_self:
            input = input.scatter(dim, index, torch.full_like(src, _neutral(reduce, src.dtype)))
        return input.scatter_reduce(dim, index, src, reduce)
    counts = torch.zeros_like(input).scatter_add(dim, index, torch.ones_like(src))
    if include_self:
        counts = counts + 1
    else:
        input = input.masked_fill(counts > 0, 0)
    total = input.scatter_add(dim, index, src)
    if reduce == "sum":
        return total
    mode = None if input.is_floating_point() else "floor"
    return total.div(counts.clamp(min=1), rounding_mode=mode)


def _in_place(input: Tensor, *args: object, **named: object) -> Tensor | None:
    result = _scatter_reduce(input, *args, **named)  # type: ignore[arg-type]
    return None if result is None else input.copy_(result)


SCATTER_REDUCE: Spellings = {
    torch.scatter_reduce: _scatter_reduce,
    Tensor.scatter_reduce: _scatter_reduce,
    Tensor.scatter_reduce_: _in_place,
}
