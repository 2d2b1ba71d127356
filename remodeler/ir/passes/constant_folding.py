"""Compute ahead of time what depends on no input. NumPy does it, so that no torch is needed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from remodeler.ir import ops
from remodeler.ir.builder import constant
from remodeler.ir.dtypes import is_float, numpy_dtype
from remodeler.ir.graph import Array, Graph, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "nodes folded"
_FREE_ELEMENTS = 4096  # a result may be this large even if it is larger than its inputs


def _divide(a: Array, b: Array) -> Any:
    return a / b if is_float(a.dtype.name) else (a - np.fmod(a, b)) // b


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "sign", "floor", "ceil", "round", "sqrt")},
    **{name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh")},
    **{name: getattr(np, name) for name in ("add", "mod", "fmod", "equal", "less", "less_equal")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    **{name: getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
    "neg": np.negative,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
}


def run(graph: Graph) -> int:
    return rewrite(graph, _fold)


def _fold(sweep: Sweep, node: Node) -> Tensor | None:
    arrays = [x.data for x in node.inputs if x.data is not None]
    if len(arrays) < len(node.inputs) or len(node.outputs) != 1 or node.symbols():
        return None
    (output,) = node.outputs
    shape = [dim for dim in output.shape if isinstance(dim, int)]
    if math.prod(shape) > max(_FREE_ELEMENTS, sum(array.size for array in arrays)):
        return None
    try:
        # What would fail, or is not defined, is left for the run to show.
        with np.errstate(all="raise", under="ignore"):
            result = _evaluate(node.op, arrays, shape)
            data = None if result is None else np.asarray(result, numpy_dtype(output.dtype))
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return None
    if data is None or data.shape != output.shape:
        return None
    return constant(data, output.name, output.layout)


def _evaluate(op: ops.Op, arrays: list[Array], shape: list[int]) -> Any:
    """None for an op that is not worth folding."""
    match op, arrays:
        case (ops.Unary(function) | ops.Binary(function), _) if function in _FUNCTIONS:
            return _FUNCTIONS[function](*arrays)
        case ops.Activation("clip" | "relu" as function), [x]:
            return np.clip(x, op.alpha, op.beta if function == "clip" else np.inf)
        case ops.Select(), [condition, a, b]:
            return np.where(condition, a, b)
        case ops.Cast(dtype), [x]:
            return x.astype(numpy_dtype(dtype))
        case ops.Reshape(), [x]:
            return x.reshape(shape)
        case ops.Transpose(order), [x]:
            return x.transpose(order)
        case ops.Expand(), [x]:
            return np.broadcast_to(x, shape)
        case ops.Slice(axis, int(start), int(length), step), [x]:
            return x.take(start + step * np.arange(length), axis) if start >= 0 else None
        case ops.Concat(axis), _:
            return np.concatenate(arrays, axis)
        case ops.Pad("constant", before, after), [x, value]:
            return np.pad(x, np.array([before, after]).T, constant_values=value)
        case ops.Gather(axis), [x, indices]:
            return x.take(indices, axis)
        case ops.MatMul(transpose_b, None), [a, b]:
            return a @ (b.swapaxes(-1, -2) if transpose_b else b)
        case ops.Reduce(function, axes), [x] if x.size and not function.startswith("arg"):
            return getattr(np, function)(x, axes, keepdims=True)
        case ops.CumSum(axis), [x]:
            return x.cumsum(axis)
        case ops.Dims(values), _:
            return values
        case ops.Iota(), _:
            return np.arange(shape[0])
    return None
