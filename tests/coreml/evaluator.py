"""Runs a saved ML program in NumPy, op by op, since Apple's runtime needs macOS."""

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import types

_CASTS = {"fp16": np.float16, "fp32": np.float32}


def _conv(x, weight, strides, pad, dilations, groups, pad_type, bias=None):
    assert pad_type in ("custom", "valid")
    padded = np.pad(x, [(0, 0), (0, 0), *np.reshape(pad, (-1, 2))])
    convolve = getattr(torch.nn.functional, f"conv{x.ndim - 2}d")
    tensors = (None if a is None else torch.tensor(a).float() for a in (padded, weight, bias))
    return convolve(*tensors, strides.tolist(), 0, dilations.tolist(), int(groups)).numpy()


def _slice(x, begin, end, stride=None, begin_mask=None, end_mask=None, squeeze_mask=None):
    def index(axis):
        def masked(mask):
            return mask is not None and mask[axis]

        if masked(squeeze_mask):
            return begin[axis]
        ends = None if masked(begin_mask) else begin[axis], None if masked(end_mask) else end[axis]
        return slice(*ends, None if stride is None else stride[axis])

    return x[tuple(map(index, range(x.ndim)))]


def _softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _matmul(x, y, transpose_x, transpose_y):
    return (x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y)


def _concat(values, axis, interleave):
    assert not interleave
    return np.concatenate([np.atleast_1d(each) for each in values], axis)


def _cumsum(x, axis, exclusive, reverse):
    assert not (exclusive or reverse)
    return np.cumsum(x, axis)


def _gelu(x, mode):
    approximate = {"EXACT": "none", "TANH_APPROXIMATION": "tanh"}[mode]
    return torch.nn.functional.gelu(torch.tensor(x), approximate=approximate).numpy()


def _layer_norm(x, axes, epsilon, gamma=1, beta=0):
    mean, variance = x.mean(_axes(axes), keepdims=True), x.var(_axes(axes), keepdims=True)
    return (x - mean) / np.sqrt(variance + epsilon) * gamma + beta


def _max_pool(x, kernel_sizes, strides, pad_type, pad, ceil_mode):
    assert pad_type in ("custom", "valid")
    pool = getattr(torch.nn.functional, f"max_pool{x.ndim - 2}d")
    sizes = (each.tolist() for each in (kernel_sizes, strides, pad[::2]))
    return pool(torch.tensor(x), *sizes, ceil_mode=bool(ceil_mode)).numpy()


def _batch_norm(x, mean, variance, epsilon, gamma=1, beta=0):
    last = (np.moveaxis(x, 1, -1) - mean) / np.sqrt(variance + epsilon) * gamma + beta
    return np.moveaxis(last, -1, 1)


def _axes(axes):
    return None if axes is None else tuple(axes)


_OPS = {
    "abs": lambda x: np.abs(x),
    "add": lambda x, y: x + y,
    "batch_norm": _batch_norm,
    "cast": lambda x, dtype: np.asarray(x).astype(_CASTS.get(dtype, dtype)),
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "concat": _concat,
    "conv": _conv,
    "cos": lambda x: np.cos(x),
    "cumsum": _cumsum,
    "equal": lambda x, y: x == y,
    "expand_dims": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "fill": lambda shape, value: np.full(shape, value),
    "floor": lambda x: np.floor(x),
    "floor_div": lambda x, y: x // y,
    "gather": lambda x, indices, axis, **_: np.take(x, indices, axis),
    "gather_nd": lambda x, indices, **_: x[tuple(np.moveaxis(indices, -1, 0))],
    "gelu": _gelu,
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "identity": lambda x: x,
    "layer_norm": _layer_norm,
    "less": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "linear": lambda x, weight, bias: x @ weight.T + bias,
    "log": lambda x, epsilon: np.log(x + epsilon),
    "logical_and": lambda x, y: x & y,
    "logical_not": lambda x: ~x,
    "logical_or": lambda x, y: x | y,
    "logical_xor": lambda x, y: x ^ y,
    "matmul": _matmul,
    "max_pool": _max_pool,
    "maximum": lambda x, y: np.maximum(x, y),
    "minimum": lambda x, y: np.minimum(x, y),
    "mul": lambda x, y: x * y,
    "not_equal": lambda x, y: x != y,
    "pow": lambda x, y: x**y,
    "range_1d": lambda start, end, step: np.arange(start, end, step),
    "real_div": lambda x, y: x / y,
    "reduce_argmax": lambda x, axis, keep_dims, **_: x.argmax(axis, keepdims=bool(keep_dims)),
    "reduce_l2_norm": lambda x, keep_dims, axes: np.sqrt(
        (x * x).sum(_axes(axes), keepdims=bool(keep_dims))
    ),
    "reduce_max": lambda x, keep_dims, axes=None: x.max(_axes(axes), keepdims=bool(keep_dims)),
    "reduce_mean": lambda x, keep_dims, axes=None: x.mean(_axes(axes), keepdims=bool(keep_dims)),
    "reduce_sum": lambda x, keep_dims, axes=None: x.sum(_axes(axes), keepdims=bool(keep_dims)),
    "relu": lambda x: np.maximum(x, 0),
    "reshape": lambda x, shape: np.reshape(x, shape),
    "reverse": lambda x, axes: np.flip(x, _axes(axes)),
    "rsqrt": lambda x, epsilon: (x + epsilon) ** -0.5,
    "select": lambda cond, a, b: np.where(cond, a, b),
    "shape": lambda x: np.array(x.shape),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sin": lambda x: np.sin(x),
    "slice_by_index": _slice,
    "slice_by_size": lambda x, begin, size: x[
        tuple(slice(at, None if n < 0 else at + n) for at, n in zip(begin, size, strict=True))
    ],
    "softmax": _softmax,
    "split": lambda x, split_sizes, axis: np.split(x, np.cumsum(split_sizes)[:-1], axis),
    "squeeze": lambda x, axes=None: np.squeeze(x, _axes(axes)),
    "stack": lambda values, axis: np.stack(values, axis),
    "sub": lambda x, y: x - y,
    "tanh": lambda x: np.tanh(x),
    "tile": lambda x, reps: np.tile(x, reps),
    "transpose": lambda x, perm: x.transpose(perm),
}


class Program:
    def __init__(self, path, function="main"):
        spec = ct.utils.load_spec(str(path))
        weights = str(path / "Data/com.apple.CoreML/weights")
        self.function = load(spec, spec.specificationVersion, weights).functions[function]

    def predict(self, inputs):
        values = {var: inputs[name] for name, var in self.function.inputs.items()}
        for var, array in values.items():
            assert array.dtype == types.nptype_from_builtin(var.dtype)
        for op in self.function.operations:
            if op.op_type == "const":
                values[op.outputs[0]] = op.outputs[0].val
                continue
            given = {
                key: [values[each] for each in var]
                if isinstance(var, list | tuple)
                else values[var]
                for key, var in op.inputs.items()
                if var is not None
            }
            results = _OPS[op.op_type](**given)
            for var, result in zip(
                op.outputs, results if op.outputs[1:] else [results], strict=True
            ):
                values[var] = np.asarray(result, types.nptype_from_builtin(var.dtype))
        return {var.name: values[var] for var in self.function.outputs}
