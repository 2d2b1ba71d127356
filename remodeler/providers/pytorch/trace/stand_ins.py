"""Shape-only stand-ins for the operators that freeze a size in a trace, or slow it down."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from remodeler.providers.pytorch.ops import in_torchs_words, mapped
from remodeler.providers.pytorch.trace.dynamic_forms import DYNAMIC_FORMS
from remodeler.providers.pytorch.trace.layer_shapes import LAYER_SHAPES


def _recurrent(op: Callable[..., Any], input: Any, state: Any, *rest: Any) -> Any:
    if isinstance(state, torch.Tensor) and not state.is_floating_point():
        return op(input, state, *rest)  # a packed sequence
    states = [state] if isinstance(state, torch.Tensor) else state
    directions = 2 if rest[5] else 1
    output = input.new_empty((*input.shape[:2], directions * states[0].shape[2]))
    return output, *(each.clone() for each in states)


def max_pool1d_as_2d(
    op: Callable[..., Any],
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The two-dimensional form of this op keeps sizes symbolic."""
    given = ((kernel_size, 1), (stride or kernel_size, 1), (padding, 0), (dilation, 1))
    window = [(across, along if isinstance(along, int) else along[0]) for along, across in given]
    kernel, step, pad, spread = window
    return torch.max_pool2d(input.unsqueeze(-2), kernel, step, pad, spread, ceil_mode).select(-2, 0)


def _adaptive_pool(op: Any, input: torch.Tensor, output_size: Any, **named: Any) -> Any:
    """torch asks whether the counts divide the sizes, which changes no shape."""
    counts = output_size if isinstance(output_size, Sequence) else [output_size]
    if len(counts) < input.ndim - 2 or not all(isinstance(n, torch.SymInt) for n in counts):
        return op(input, output_size, **named)
    return input.new_empty((*input.shape[: -len(counts)], *counts))


def _resize(op: Any, input: torch.Tensor, *args: Any, **named: Any) -> Any:
    if named["mode"] == "area":
        named["mode"] = "nearest"
    return op(input, *args, **named) if args else _quickly(op, (input,), named)


_STAND_INS: dict[Any, Any] = {
    **dict.fromkeys([torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu], _recurrent),
    **dict.fromkeys([functional.max_pool1d, torch.max_pool1d], max_pool1d_as_2d),
    **{getattr(functional, f"adaptive_avg_pool{rank}d"): _adaptive_pool for rank in (1, 2, 3)},
    functional.interpolate: _resize,
}


def _pack(op: Any, input: torch.Tensor, lengths: Any, batch_first: bool) -> Any:
    """As if every row were full. The counts of rows remember the first of them."""
    rows, steps = input.shape[:2] if batch_first else input.shape[1::-1]
    counts = lengths.new_empty(steps)
    counts.first_count = rows
    return input.new_empty((rows * steps, *input.shape[2:])), counts


def _unpack(op: Any, data: Any, counts: Any, batch_first: bool, padding: Any, steps: Any) -> Any:
    sizes = (counts.first_count, steps) if batch_first else (steps, counts.first_count)
    return data.new_empty((*sizes, *data.shape[1:])), counts.new_empty(counts.first_count)


def _packed_recurrent(op: Any, data: Any, counts: Any, state: Any, *rest: Any) -> Any:
    output, *states = _recurrent(op, data[:, None], state, *rest)
    return output[:, 0], *states


_PACKING: dict[str, Callable[..., Any]] = {
    "_pack_padded_sequence": _pack,
    "_pad_packed_sequence": _unpack,
}


def with_symbolic_sizes(func: Any, args: Any) -> Any:
    """What to call in place of the op. It also follows packed sequences."""
    if hasattr(args[0] if args else None, "first_count") and func.__name__ == "__getitem__":
        return lambda counts, index: counts.first_count
    if _STAND_INS.get(func) is _recurrent and hasattr(args[1], "first_count"):
        return partial(_packed_recurrent, func)
    stand_in = _PACKING.get(getattr(func, "__name__", ""))
    if stand_in is None and (func in _STAND_INS or func in DYNAMIC_FORMS):
        stand_in = _in_other_words
    return partial(stand_in, func) if stand_in else func


def _in_other_words(func: Any, *args: Any, **named: Any) -> Any:
    named = in_torchs_words(named)
    result = DYNAMIC_FORMS[func](*args, **named) if func in DYNAMIC_FORMS else None
    if result is not None:
        return result
    return _STAND_INS[func](func, *args, **named) if func in _STAND_INS else func(*args, **named)


class RepeatedLayers:
    """Most of a trace's time goes to layers that are alike, and ask the same of their sizes."""

    # Each gives one new tensor, whose shape no values decide.
    _LAYERS = frozenset(["linear", "matmul", "layer_norm", "batch_norm", "conv1d", "conv2d"])

    def __init__(self) -> None:
        self._results: dict[tuple[Any, str], torch.Tensor] = {}

    def call(self, name: str, func: Any, args: Any, named: dict[str, Any]) -> Any:
        if name not in self._LAYERS or "out" in named or torch.is_autocast_enabled("cpu"):
            return func(*args, **named)
        key = func, repr(mapped((args, named), _without_values))
        if key not in self._results:
            self._results[key] = _quickly(func, args, named)
        return self._results[key].detach()


def _quickly(func: Any, args: Any, named: dict[str, Any]) -> Any:
    result = LAYER_SHAPES[func](*args, **named) if func in LAYER_SHAPES else None
    return func(*args, **named) if result is None else result


def _without_values(part: Any) -> Any:
    return (part.dtype, part.shape, part.stride()) if isinstance(part, torch.Tensor) else part


class ShapesOnly(TorchFunctionMode):
    """Under it, values are meaningless: it serves discovery, and never an export."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return with_symbolic_sizes(func, args)(*args, **kwargs or {})
