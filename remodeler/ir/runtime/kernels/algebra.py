"""Matrix products, reductions and normalisations."""

from __future__ import annotations

from math import inf, prod

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.elementwise import activation
from remodeler.ir.runtime.kernels.onednn import LEAST_WORK, Geometry, packed_convolution
from remodeler.ir.runtime.kernels.registry import Kernel, Site, ints, kernel
from remodeler.model.dtypes import INTEGER_RANGES


@kernel(ops.MatMul)
def _matmul(op: ops.MatMul, site: Site) -> Kernel:
    activate, transposed = activation(op.activation), op.transpose_b
    if site.node.inputs[1].rank == 2:
        return _linear(op, site)

    def batched(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
        y = a @ (b.mT if transposed else b)
        return activate(y if bias is None else y.add_(bias))

    return batched


def _linear(op: ops.MatMul, site: Site) -> Kernel:
    """As a 1x1 convolution where it can be, which alone keeps its weights packed for any size."""
    activate, transposed = activation(op.activation), op.transpose_b
    packed = packed_convolution(
        site, Geometry(), op.activation, lambda b: (b if transposed else b.t())[..., None, None]
    )

    def run(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
        *batch, depth = a.shape
        rows = prod(batch)
        if packed and rows > 1 and rows * b.numel() >= LEAST_WORK:
            strides = (rows * depth, 1, rows * depth, depth)
            y = packed(a.contiguous().as_strided((1, depth, 1, rows), strides), bias)
            return y.permute(0, 2, 3, 1).reshape(*batch, -1)
        return activate(functional.linear(a, b if transposed else b.t(), bias))

    return run


@kernel(ops.Reduce)
def _reduce(op: ops.Reduce, site: Site) -> Kernel:
    axes, limits = op.axes, INTEGER_RANGES.get(site.node.inputs[0].dtype)

    def count(x: Tensor) -> int:
        return prod(x.shape[axis] for axis in axes)

    def product(x: Tensor) -> Tensor:
        for axis in axes:
            x = x.prod(axis, keepdim=True, dtype=x.dtype)
        return x

    def extreme(x: Tensor) -> Tensor:
        if count(x):
            return (x.amax if op.function == "max" else x.amin)(axes, keepdim=True)
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return x.new_full(shape, (limits or (-inf, inf))[op.function == "min"])

    match op.function:
        case "sum":
            return lambda x: x.sum(axes, keepdim=True, dtype=x.dtype)
        case "mean" if limits:
            return lambda x: x.sum(axes, True).div(count(x), rounding_mode="trunc").to(x.dtype)
        case "mean":
            return lambda x: x.mean(axes, keepdim=True)
        case "prod":
            return product
        case "max" | "min":
            return extreme
        case "argmax" | "argmin":
            return lambda x: getattr(x, op.function)(axes[0], keepdim=True)


@kernel(ops.CumSum)
def _cum_sum(op: ops.CumSum, site: Site) -> Kernel:
    return lambda x: x.cumsum(op.axis, dtype=x.dtype)


@kernel(ops.TopK)
def _top_k(op: ops.TopK, site: Site) -> Kernel:
    (count,) = ints((op.count,))

    def run(x: Tensor) -> list[Tensor]:
        # `topk` leaves the order of equal elements open, and the first of them must come first.
        ordered = x.sort(dim=op.axis, descending=op.largest, stable=True)
        return [each.narrow(op.axis, 0, count).clone() for each in ordered]

    return run


@kernel(ops.Softmax)
def _softmax(op: ops.Softmax, site: Site) -> Kernel:
    axis = op.axis

    def logarithm(x: Tensor) -> Tensor:
        """`log_softmax` rounds the logarithm of a near certainty to 0, and `log1p` does not."""
        if not x.numel():
            return x.clone()
        peak, place = x.max(axis, keepdim=True)
        shifted = x.to(torch.promote_types(x.dtype, torch.float32)) - peak
        # The peak's own term is 1, or else NaN, which must reach the whole row.
        own = shifted.gather(axis, place)
        others = shifted.exp().scatter_(axis, place, own).sum(axis, keepdim=True)
        return shifted.sub_(others.log1p_()).to(x.dtype)

    def shares(x: Tensor) -> Tensor:
        # Attention's scores are the largest tensors there are, and fresh pages for them are slow.
        if site.reused is not None and axis == x.ndim - 1 and x.is_contiguous():
            return torch.softmax(x, axis, out=x)
        return torch.softmax(x, axis)

    return logarithm if op.log else shares


@kernel(ops.LayerNorm)
def _layer_norm(op: ops.LayerNorm, site: Site) -> Kernel:
    axis, epsilon = op.axis, op.epsilon
    return lambda x, scale=None, bias=None: torch.layer_norm(
        x, x.shape[axis:], scale, bias, epsilon
    )
