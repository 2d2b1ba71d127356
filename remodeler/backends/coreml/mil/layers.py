"""Convolutions, pooling, norms and products. Padding is ours, and torch slides the windows."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from remodeler.appliers.examples import Array
from remodeler.backends.coreml.mil.elementwise import Ops, axes_of, by_channel, softmax


def _each_axis(values: Any, x: Array) -> list[int]:
    return [int(each) for each in np.broadcast_to(values, x.ndim - 2)]


def _padding(x: Array, reach: Any, strides: list[int], pad_type: str, pad: Any) -> Any:
    """Before and after each spatial axis, for windows that span `reach` places."""
    if pad_type == "custom" and pad is not None:
        return np.reshape(pad, (-1, 2)).copy()
    if pad_type in ("valid", "custom"):
        return np.zeros((x.ndim - 2, 2), int)
    total = np.maximum(-np.array(x.shape[2:]) % strides + reach - strides, 0)
    first = total - total // 2 if pad_type == "same_lower" else total // 2
    return np.stack([first, total - first], 1)


def _padded(x: Array, padding: Any, value: float = 0) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *padding], constant_values=value)


def _conv(
    x: Array,
    weight: Array,
    bias: Any = 0,
    strides: Any = 1,
    pad_type: str = "valid",
    pad: Any = None,
    dilations: Any = 1,
    groups: Any = 1,
) -> Any:
    strides, dilations = _each_axis(strides, x), _each_axis(dilations, x)
    reach = (np.array(weight.shape[2:]) - 1) * dilations + 1
    padded = torch.from_numpy(_padded(x, _padding(x, reach, strides, pad_type, pad)))
    convolve = getattr(torch, f"conv{x.ndim - 2}d")
    y = convolve(padded, torch.tensor(weight), None, strides, 0, dilations, int(groups)).numpy()
    return y + by_channel(bias, y).astype(y.dtype)


def _conv_transpose(
    x: Array,
    weight: Array,
    bias: Any = 0,
    pad: Any = None,
    output_shape: Any = None,
    pad_type: str = "valid",
    strides: Any = 1,
    dilations: Any = 1,
    groups: Any = 1,
) -> Any:
    strides, dilations = _each_axis(strides, x), _each_axis(dilations, x)
    convolve = getattr(torch, f"conv_transpose{x.ndim - 2}d")
    tensors = torch.tensor(x), torch.tensor(weight)
    full = convolve(*tensors, None, strides, 0, 0, int(groups), dilations).numpy()
    sizes = np.array(full.shape[2:])
    if pad_type == "same":
        due = np.multiply(x.shape[2:], strides) if output_shape is None else output_shape[2:]
        starts = np.maximum(sizes - due, 0) // 2
    else:
        cut = _padding(x, 0, strides, pad_type, pad)
        starts, due = cut[:, 0], sizes - cut.sum(1) if output_shape is None else output_shape[2:]
    y: Any = _padded(full, [(0, max(n, 0)) for n in starts + due - sizes])
    y = y[(..., *map(slice, starts, starts + due))]
    return y + by_channel(bias, y).astype(y.dtype)


def _pool(
    kind: str,
    x: Array,
    kernel_sizes: Any,
    pad_type: str,
    strides: Any = 1,
    pad: Any = None,
    ceil_mode: Any = False,
    exclude_padding_from_average: Any = False,
) -> Any:
    kernel, strides = _each_axis(kernel_sizes, x), _each_axis(strides, x)
    padding = _padding(x, np.array(kernel), strides, pad_type, pad)
    room = x.shape[2:] + padding.sum(1) - kernel
    overhang = -room % strides if ceil_mode else np.zeros_like(room)
    # With padding, a last window that would start past the input is dropped.
    is_past = (room + overhang >= x.shape[2:] + padding.sum(1) / 2) & (padding.sum(1) > 0)
    counts = (room + overhang) // strides + 1 - (is_past & bool(ceil_mode))
    beyond = [(0, n) for n in overhang]

    def pooled(name: str, values: Array, fill: float = 0) -> Any:
        pool = getattr(torch.nn.functional, f"{name}_pool{x.ndim - 2}d")
        y = pool(torch.from_numpy(_padded(values, beyond, fill)), kernel, strides).numpy()
        return y[(..., *map(slice, counts))]

    if kind == "max":
        return pooled("max", _padded(x, padding, -np.inf), -np.inf)
    if kind == "l2":
        return np.sqrt(pooled("avg", _padded(x * x, padding)) * np.prod(kernel))
    counted = _padded(np.ones_like(x[:1, :1]), padding, not exclude_padding_from_average)
    return pooled("avg", _padded(x, padding)) / pooled("avg", counted)


def _standardized(x: Array, axes: Any, epsilon: Any) -> Any:
    wide = x.astype(np.float64)
    return (wide - wide.mean(axes, keepdims=True)) / np.sqrt(
        wide.var(axes, keepdims=True) + epsilon
    )


def _layer_norm(
    x: Array, axes: Any = None, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5
) -> Any:
    own = tuple(axis % x.ndim for axis in axes_of(axes) or range(x.ndim))
    shape = [size if axis in own else 1 for axis, size in enumerate(x.shape)]
    gamma, beta = (np.reshape(each, shape if np.ndim(each) else ()) for each in (gamma, beta))
    return _standardized(x, own, epsilon) * gamma + beta


def _instance_norm(x: Array, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5) -> Any:
    standard = _standardized(x, tuple(range(2, x.ndim)), epsilon)
    return standard * by_channel(gamma, x) + by_channel(beta, x)


def _batch_norm(
    x: Array, mean: Array, variance: Array, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5
) -> Any:
    scale = by_channel(gamma / np.sqrt(variance + epsilon), x)
    return (x - by_channel(mean, x)) * scale + by_channel(beta, x)


def _local_response_norm(
    x: Array, size: Any, alpha: Any = 1e-4, beta: Any = 0.75, k: Any = 1
) -> Any:
    widths = [(0, 0), (size // 2, (size - 1) // 2), *[(0, 0)] * (x.ndim - 2)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x * x, widths), int(size), 1)
    return x / (k + alpha * windows.mean(-1)) ** beta


def _matmul(x: Array, y: Array, transpose_x: Any = False, transpose_y: Any = False) -> Any:
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    return x @ (y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y)


def _attention(query: Array, key: Array, value: Array, attn_mask: Any = None) -> Any:
    scores = query @ key.swapaxes(-1, -2) / query.shape[-1] ** 0.5
    if attn_mask is not None:
        is_bool = attn_mask.dtype == bool
        scores = np.where(attn_mask, scores, -np.inf) if is_bool else scores + attn_mask
    return softmax(scores) @ value


OPS: Ops = {
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    **{f"{kind}_pool": partial(_pool, kind) for kind in ("avg", "l2", "max")},
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "l2_norm": lambda x, epsilon=1e-6: (
        x / np.sqrt((x * x).sum((-3, -2, -1), keepdims=True) + epsilon)
    ),
    "layer_norm": _layer_norm,
    "local_response_norm": _local_response_norm,
    "einsum": lambda values, equation: np.einsum(equation, *values, optimize=True),
    "linear": lambda x, weight, bias=0: x @ weight.T + bias,
    "matmul": _matmul,
    "scaled_dot_product_attention": _attention,
}
