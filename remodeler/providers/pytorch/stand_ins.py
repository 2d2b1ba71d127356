"""Shape-only stand-ins for the operators that freeze a size when torch traces them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def _recurrent(op: Callable[..., Any], input: Any, state: Any, *rest: Any) -> Any:
    if isinstance(state, torch.Tensor) and not state.is_floating_point():
        return op(input, state, *rest)  # a packed sequence
    states = [state] if isinstance(state, torch.Tensor) else state
    directions = 2 if rest[5] else 1
    output = input.new_empty((*input.shape[:2], directions * states[0].shape[2]))
    return output, *(each.clone() for each in states)


def _max_pool1d(
    op: Callable[..., Any],
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Its two-dimensional kin keeps sizes symbolic."""
    given = ((kernel_size, 1), (stride or kernel_size, 1), (padding, 0), (dilation, 1))
    window = [(across, along if isinstance(along, int) else along[0]) for along, across in given]
    kernel, step, pad, spread = window
    return torch.max_pool2d(input.unsqueeze(-2), kernel, step, pad, spread, ceil_mode).select(-2, 0)


_STAND_INS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu], _recurrent),
    **dict.fromkeys([functional.max_pool1d, torch.max_pool1d], _max_pool1d),
}


class ShapesOnly(TorchFunctionMode):
    """Under it, values are meaningless: it serves discovery, and never an export."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in _STAND_INS:
            return _STAND_INS[func](func, *args, **kwargs or {})
        return func(*args, **kwargs or {})
