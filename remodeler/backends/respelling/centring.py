"""ExecuTorch's norms subtract the squared mean from the mean square, which cancels far from 0.

A norm does not change when its input is shifted, so that is centred first.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.backends.respelling.forms import by_name
from remodeler.backends.respelling.mode import Spellings


def _centred(x: Tensor, count: int) -> Tensor:
    return x - x.mean(list(range(x.ndim - count, x.ndim)), keepdim=True)


def _layer_norm(input: Tensor, normalized_shape: Sequence[int], *rest: Any, **named: Any) -> Tensor:
    centred = _centred(input, len(normalized_shape))
    return torch.layer_norm(centred, normalized_shape, *rest, **named)


def _group_norm(input: Tensor, num_groups: int, *rest: Any, **named: Any) -> Tensor:
    centred = _centred(input.reshape(input.shape[0], num_groups, -1), 1)
    return torch.group_norm(centred.reshape(input.shape), num_groups, *rest, **named)


def _instance_norm(input: Tensor, **named: Any) -> Tensor | None:
    if not named["use_input_stats"] or named["running_mean"] is not None:
        return None
    return functional.instance_norm(_centred(input, input.ndim - 2), **named)


CENTRING: Spellings = {
    **by_name({"layer_norm": _layer_norm, "group_norm": _group_norm}),
    functional.instance_norm: _instance_norm,
}
