"""Adaptive pooling of a dynamic size, which neither ONNX nor Core ML has an op for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import SymInt, Tensor
from torch.nn import functional

from remodeler.backends.respelling.mode import Spellings

_MOST_WINDOWS = 64  # on one axis; each is a few nodes


def _adaptive(
    reduce: Callable[..., Tensor],
    rank: int,
    input: Tensor,
    output_size: Any,
    return_indices: bool = False,
) -> Tensor | None:
    """A window is a box, so it can be reduced along one axis after the other."""
    counts = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    if (
        return_indices
        or not any(isinstance(size, SymInt) for size in input.shape[-rank:])
        or not all(n is None or (isinstance(n, int) and n <= _MOST_WINDOWS) for n in counts)
        or (reduce is torch.mean and all(n == 1 for n in counts))  # every exporter has this one
    ):
        return None
    for axis, count in enumerate(counts, input.ndim - rank):
        if count is not None:
            size, before = input.shape[axis], (slice(None),) * axis
            ends = [
                (i * size // count, ((i + 1) * size + count - 1) // count) for i in range(count)
            ]
            windows = [input[(*before, slice(start, stop))] for start, stop in ends]
            input = torch.cat([reduce(each, axis, keepdim=True) for each in windows], axis)
    return input


ADAPTIVE_POOLING: Spellings = {
    getattr(functional, f"adaptive_{kind}_pool{rank}d"): partial(_adaptive, reduce, rank)
    for kind, reduce in (("avg", torch.mean), ("max", torch.amax))
    for rank in (1, 2, 3)
}
