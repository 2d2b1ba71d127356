"""Neither ONNX exporter takes `stable`, though ONNX's `TopK` keeps equal values in their order."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.mode import Spellings

_NARROW = (torch.bool, torch.uint8, torch.int8, torch.int16)  # which onnxruntime does not sort


def _sort(input: Tensor, dim: int = -1, descending: bool = False, **named: Any) -> Any:
    if not (named.keys() == {"stable"} or (input.dtype in _NARROW and not named)):
        return None
    values, indices = torch.sort(input.int() if input.dtype in _NARROW else input, dim, descending)
    return torch.return_types.sort((values.to(input.dtype), indices))


def _argsort(*args: Any, **named: Any) -> Tensor | None:
    pair = _sort(*args, **named)
    return pair and pair.indices  # type: ignore[no-any-return]


STABLE_SORT: Spellings = {
    **dict.fromkeys([torch.sort, Tensor.sort], _sort),
    **dict.fromkeys([torch.argsort, Tensor.argsort], _argsort),
}
