"""Counts each index from the front, for converters that join several into one flat place."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.mode import Spellings


def _getitem(input: Tensor, key: Any) -> Tensor | None:
    keys = list(key) if isinstance(key, tuple) else [key]
    if sum(_is_places(each) for each in keys) < 2:
        return None
    axis = 0
    for i, each in enumerate(keys):
        if _is_places(each):
            keys[i] = torch.where(each < 0, each + input.shape[axis], each)
        axis += input.ndim - sum(map(_axes_taken, keys)) if each is ... else _axes_taken(each)
    return input[tuple(keys)]


def _is_places(key: Any) -> bool:
    return isinstance(key, Tensor) and key.dtype in (torch.int32, torch.int64) and key.ndim > 0


def _axes_taken(key: Any) -> int:
    if isinstance(key, Tensor) and key.dtype == torch.bool:
        return key.ndim
    return 0 if key is None or key is ... else 1


FROM_THE_FRONT: Spellings = {Tensor.__getitem__: _getitem}
