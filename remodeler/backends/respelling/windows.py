"""TorchScript's tracer takes the strides of `as_strided` for constants. Here they follow sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from remodeler.providers.pytorch.trace.size_tensors import example_in


def _as_strided(
    input: Tensor, size: Sequence[Any], stride: Sequence[Any], storage_offset: Any = None
) -> Tensor | None:
    """Each stride is read as a count of steps along the axis of the input that it fits best."""
    if storage_offset is not None or not all(type(each) is int for each in stride):
        return None
    own = input.stride()
    order = sorted(range(input.ndim), key=lambda axis: -own[axis])
    steps, step, span = {}, 1, 1
    for axis in reversed(order):
        length = example_in(input.shape[axis])  # type: ignore[arg-type]
        if length > 1 and own[axis] != span:  # it has gaps, or overlaps already
            return None
        steps[axis], step, span = step, step * input.shape[axis], span * length
    places = torch.zeros((), dtype=torch.long, device=input.device)
    for place, (length, distance) in enumerate(zip(size, stride, strict=True)):
        fitting = [axis for axis in order if own[axis] and distance % own[axis] == 0]
        if not fitting:
            return None
        axis = max(fitting, key=lambda axis: (own[axis], -abs(axis - place)))
        along = torch.arange(length, device=input.device) * (distance // own[axis] * steps[axis])
        places = places.unsqueeze(-1) + along
    return input.permute(order).reshape(-1)[places]


WINDOWS = dict.fromkeys([torch.as_strided, Tensor.as_strided], _as_strided)
