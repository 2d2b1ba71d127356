"""Arithmetic, activations and reductions. The program casts each result to its declared type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from remodeler.appliers.examples import Array

Ops = dict[str, Callable[..., Any]]

_UNARY = {
    **{name: getattr(np, name) for name in ("abs", "ceil", "floor", "round", "sign", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "square", "logical_not")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tanh")},
}
_BINARY = {
    **{name: getattr(np, name) for name in ("add", "mod", "maximum", "minimum", "equal")},
    **{name: getattr(np, name) for name in ("not_equal", "greater", "greater_equal", "less")},
    **{name: getattr(np, name) for name in ("less_equal", "logical_and", "logical_or")},
    "logical_xor": np.logical_xor,
    "sub": np.subtract,
    "mul": np.multiply,
    "real_div": np.divide,
    "floor_div": np.floor_divide,
    "pow": np.float_power,
}


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array, axis: Any = -1) -> Any:
    powers = np.exp(x - x.max(int(axis), keepdims=True, initial=-np.inf))
    return powers / powers.sum(int(axis), keepdims=True)


def by_channel(values: Any, like: Array) -> Any:
    """One value for each place of axis 1."""
    return np.reshape(values, (-1, *[1] * (like.ndim - 2)))


def axes_of(axes: Any) -> tuple[int, ...] | None:
    return None if axes is None else tuple(np.ravel(axes).tolist())


def _erf(x: Array) -> Any:
    return torch.tensor(x).erf().numpy()


def _gelu(x: Array, mode: str = "EXACT") -> Any:
    if mode == "SIGMOID_APPROXIMATION":
        return x * sigmoid(1.702 * x)
    if mode == "TANH_APPROXIMATION":
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))
    return x / 2 * torch.tensor(-x * 0.5**0.5).erfc().numpy()


def _log_sum_exp(x: Array, axis: Any, keepdims: bool) -> Any:
    peak = np.nan_to_num(x.max(axis, keepdims=True), posinf=0, neginf=0)
    result = np.log(np.exp(x - peak).sum(axis, keepdims=True)) + peak
    return result if keepdims else result.squeeze(axis)


def _reduction(reduce: Any, before: Any = np.asarray, after: Any = np.asarray) -> Any:
    def op(x: Array, axes: Any = None, keep_dims: Any = False) -> Any:
        # NumPy sums along an outer axis term by term, which would lose digits in float32.
        terms = x.astype(np.float64) if x.dtype.kind == "f" else x
        return after(reduce(before(terms), axis=axes_of(axes), keepdims=bool(keep_dims)))

    return op


def _place_of(find: Any) -> Any:
    def op(x: Array, axis: Any = -1, keep_dims: Any = False, output_dtype: str = "") -> Any:
        return find(x, int(axis), keepdims=bool(keep_dims))

    return op


def _cumsum(x: Array, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Any:
    terms = np.moveaxis(x, int(axis), 0)[:: -1 if reverse else 1]
    sums = np.cumsum(terms, 0, np.float64 if x.dtype.kind == "f" else x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, int(axis))


def _along(values: Any, like: Array, axis: Any) -> Any:
    """A scale or a zero point: one in all, or one for each place of the axis."""
    if np.ndim(values) == 0:
        return np.float32(values)
    return np.reshape(values, (-1, *[1] * (like.ndim - 1 - int(axis) % like.ndim))).astype("f")


def _dequantize(input: Array, scale: Any, zero_point: Any = 0, axis: Any = 0) -> Any:
    return (input - _along(zero_point, input, axis)) * _along(scale, input, axis)


def _quantize(
    input: Array, scale: Any, output_dtype: str, zero_point: Any = 0, axis: Any = 0
) -> Any:
    steps = np.round(input / _along(scale, input, axis)) + _along(zero_point, input, axis)
    return steps.clip(np.iinfo(output_dtype).min, np.iinfo(output_dtype).max)


def _unary(function: Any) -> Any:
    return lambda x: function(x)


def _binary(function: Any) -> Any:
    return lambda x, y: function(x, y)


_RANDOM = np.random.default_rng(0)

OPS: Ops = {
    **{name: _unary(function) for name, function in _UNARY.items()},
    **{name: _binary(function) for name, function in _BINARY.items()},
    "cast": lambda x, dtype: x,
    "clip": lambda x, alpha, beta: np.minimum(np.maximum(x, alpha), beta),
    "erf": _erf,
    "inverse": lambda x, epsilon=1e-4: 1 / (x + epsilon),
    "log": lambda x, epsilon=1e-45: np.log(x + epsilon),
    "rsqrt": lambda x, epsilon=1e-12: 1 / np.sqrt(x + epsilon),
    "select": lambda cond, a, b: np.where(cond, a, b),
    "threshold": lambda x, alpha: np.maximum(x, alpha),
    "clamped_relu": lambda x, alpha, beta: np.minimum(np.where(x >= 0, x, alpha * x), beta),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "gelu": _gelu,
    "leaky_relu": lambda x, alpha: np.where(x >= 0, x, alpha * x),
    "linear_activation": lambda x, alpha, beta=0: alpha * x + beta,
    "prelu": lambda x, alpha: np.where(x >= 0, x, by_channel(alpha, x) * x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "scaled_tanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "sigmoid": sigmoid,
    "sigmoid_hard": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "silu": lambda x: x * sigmoid(x),
    "softmax": softmax,
    "softplus": lambda x: np.logaddexp(x, 0),
    "softplus_parametric": lambda x, alpha, beta: (
        by_channel(alpha, x) * np.logaddexp(by_channel(beta, x) * x, 0)
    ),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "thresholded_relu": lambda x, alpha: np.where(x >= alpha, x, 0),
    **{f"reduce_{n}": _reduction(getattr(np, n)) for n in ("max", "min", "mean", "prod", "sum")},
    "reduce_l1_norm": _reduction(np.sum, np.abs),
    "reduce_l2_norm": _reduction(np.sum, np.square, np.sqrt),
    "reduce_log_sum": _reduction(np.sum, after=np.log),
    "reduce_log_sum_exp": _reduction(_log_sum_exp),
    "reduce_sum_square": _reduction(np.sum, np.square),
    "reduce_argmax": _place_of(np.argmax),
    "reduce_argmin": _place_of(np.argmin),
    "cumsum": _cumsum,
    "quantize": _quantize,
    "dequantize": _dequantize,
    "constexpr_affine_dequantize": lambda quantized_data, zero_point, scale, axis: _dequantize(
        quantized_data, scale, zero_point, axis
    ),
    "constexpr_cast": lambda source_val, output_dtype: source_val,
    "random_bernoulli": lambda shape, prob=0.5, seed=-1: _RANDOM.random(shape) < prob,
    "random_normal": lambda shape, mean=0, stddev=1, seed=-1: _RANDOM.normal(mean, stddev, shape),
    "random_uniform": lambda shape, low=0, high=1, seed=-1: _RANDOM.uniform(low, high, shape),
}
