"""Ops on each element, written over an operand where that one is no longer needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.appliers.pytorch.tensors import torch_dtype
from remodeler.ir import ops
from remodeler.ir.dtypes import is_float
from remodeler.ir.runtime.kernels.registry import Kernel, Site, kernel

# torch has the others under the IR's own names.
_RENAMED = {
    "not": "bitwise_not",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "shift_left": "bitwise_left_shift",
    "shift_right": "bitwise_right_shift",
    "min": "minimum",
    "max": "maximum",
    "mod": "remainder",
    "equal": "eq",
}


def _function(name: str) -> Any:
    return getattr(torch, _RENAMED.get(name, name))


@kernel(ops.Unary)
def _unary(op: ops.Unary, site: Site) -> Kernel:
    if op.function == "sign":  # torch's gives 0 for NaN
        return lambda x: torch.where(x != x, x, x.sign())
    function = _function(op.function)
    return function if site.reused is None else lambda x: function(x, out=x)


@kernel(ops.Binary)
def _binary(op: ops.Binary, site: Site) -> Kernel:
    function = _function(op.function)
    if op.function == "div" and not is_float(site.node.inputs[0].dtype):
        function = partial(torch.div, rounding_mode="trunc")
    if site.reused == 0:
        return lambda a, b: function(a, b, out=a)
    return function if site.reused is None else lambda a, b: function(a, b, out=b)


@kernel(ops.Activation)
def _activation(op: ops.Activation, site: Site) -> Kernel:
    return activation(op, in_place=site.reused is not None)


def activation(op: ops.Activation | None, in_place: bool = True) -> Callable[[Tensor], Tensor]:
    if op is None:
        return lambda x: x
    alpha, beta, suffix = op.alpha, op.beta, "_" if in_place else ""
    match op.function:
        case "relu" | "sigmoid" | "tanh":
            return getattr(torch, op.function + suffix)  # type: ignore[no-any-return]
        case "clip":
            return partial(getattr(torch, "clamp" + suffix), min=alpha, max=beta)
        case "leaky_relu":
            return partial(functional.leaky_relu, negative_slope=alpha, inplace=in_place)
        case "elu":
            return partial(functional.elu, alpha=alpha, inplace=in_place)
        case "hard_swish":
            return partial(functional.hardswish, inplace=in_place)
        case "silu":
            return partial(functional.silu, inplace=in_place)
        case "hard_sigmoid":
            scale = getattr(Tensor, "mul" + suffix)
            return lambda x: scale(x, alpha).add_(beta).clamp_(0, 1)
        case "gelu":
            return _gelu_in_place if in_place else lambda x: _gelu_in_place(x.clone())
        case "gelu_tanh":
            return partial(getattr(torch.ops.aten, "gelu" + suffix).default, approximate="tanh")
        case "softplus":  # past the threshold it gives x, which from 40 on is right in float64 too
            return partial(functional.softplus, threshold=40)


def _gelu_in_place(x: Tensor) -> Tensor:
    """torch hands a contiguous tensor to oneDNN, whose GELU is off by 0.2% at -4."""
    view = x.permute(*reversed(range(x.ndim))) if x.is_contiguous() and x.ndim else x
    if view.is_contiguous():  # a vector, however it is turned
        return x.copy_(functional.gelu(x.double()))
    torch.ops.aten.gelu_.default(view)
    return x


@kernel(ops.Select)
def _select(op: ops.Select, site: Site) -> Kernel:
    return torch.where


@kernel(ops.Cast)
def _cast(op: ops.Cast, site: Site) -> Kernel:
    dtype = torch_dtype(op.dtype)
    return lambda x: x.to(dtype)
