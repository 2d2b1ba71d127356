"""Replaces pooling that a format lacks or gets wrong, or that torch.export would freeze."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import SymInt, Tensor
from torch.nn import functional

from remodeler.backends.respelling.forms import forms
from remodeler.backends.respelling.mode import Spellings
from remodeler.providers.pytorch.trace.stand_ins import max_pool1d_as_2d

_MOST_SLICES: dict[Any, int] = {torch.mean: 8, torch.amax: 64}  # on one axis; each is slow to trace


def _adaptive(
    reduce: Callable[..., Tensor],
    rank: int,
    input: Tensor,
    output_size: Any,
    return_indices: bool = False,
) -> Tensor | None:
    """A window is a box, so it can be reduced along one axis after the other."""
    counts = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    is_dynamic = any(isinstance(size, SymInt) for size in (*input.shape[-rank:], *counts))
    if (
        return_indices
        or not (is_dynamic or rank == 3 or None in counts)
        # Every exporter has the mean of all.
        or (reduce is torch.mean and all(isinstance(n, int) and n == 1 for n in counts))
    ):
        return None
    for axis, count in enumerate(counts, input.ndim - rank):
        if count is not None:
            is_few = isinstance(count, int) and count <= _MOST_SLICES[reduce]
            input = (_by_slices if is_few else _by_masks)(reduce, input, axis, count)
    return input


def _window(index: Any, size: Any, count: Any) -> tuple[Any, Any]:
    return index * size // count, ((index + 1) * size + count - 1) // count


def _by_slices(reduce: Callable[..., Tensor], input: Tensor, axis: int, count: int) -> Tensor:
    spans = (slice(*_window(i, input.shape[axis], count)) for i in range(count))
    windows = (input[(*[slice(None)] * axis, span)] for span in spans)
    return torch.cat([reduce(each, axis, keepdim=True) for each in windows], axis)


def _by_masks(reduce: Callable[..., Tensor], input: Tensor, axis: int, count: int) -> Tensor:
    """For any number of windows. A maximum costs a copy of the input for each."""
    places = torch.arange(input.shape[axis], device=input.device)
    start, stop = _window(torch.arange(count, device=input.device), input.shape[axis], count)
    inside = torch.logical_and(places >= start[:, None], places < stop[:, None])
    rows = input.transpose(axis, -1)
    if reduce is torch.mean:
        shares = inside.float() / inside.float().sum(-1, keepdim=True)
        pooled = rows @ shares.to(input.dtype).transpose(0, 1)
    else:
        pooled = torch.where(inside, rows.unsqueeze(-2), -torch.inf).amax(-1)
    return pooled.transpose(axis, -1)


def _max_pool1d(input: Tensor, *window: Any, return_indices: bool = False, **named: Any) -> Any:
    if return_indices or not isinstance(input.shape[-1], SymInt):
        return None
    return max_pool1d_as_2d(torch.max_pool1d, input, *window, **named)


def _avg_pool(func: Any, rank: int, input: Tensor, *args: Any, **named: Any) -> Any:
    """Converters drop `divisor_override`."""
    keys = (
        "kernel_size",
        "stride",
        "padding",
        "ceil_mode",
        "count_include_pad",
        "divisor_override",
    )
    given = dict(zip(keys, args, strict=False)) | named
    if not (divisor := given.pop("divisor_override", None)) or given.get("ceil_mode"):
        return None
    kernel = given["kernel_size"]
    window = kernel**rank if isinstance(kernel, int) else torch.Size(kernel).numel()
    mean: Tensor = func(input, **given | {"count_include_pad": True})
    return mean * (window / divisor)


DIVISORS: Spellings = {
    func: partial(_avg_pool, func, n) for n in (2, 3) for func in forms(f"avg_pool{n}d")
}
MAX_POOLING: Spellings = dict.fromkeys([functional.max_pool1d, torch.max_pool1d], _max_pool1d)
ADAPTIVE_POOLING: Spellings = {
    getattr(functional, f"adaptive_{kind}_pool{rank}d"): partial(_adaptive, reduce, rank)
    for kind, reduce in (("avg", torch.mean), ("max", torch.amax))
    for rank in (1, 2, 3)
}
