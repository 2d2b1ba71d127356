"""Pooling: torch's own where it takes the window, and else one axis after another."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.convolution import channels_first
from remodeler.ir.runtime.kernels.movement import padded
from remodeler.ir.runtime.kernels.registry import Kernel, Site, ints, kernel
from remodeler.model.dtypes import INTEGER_RANGES


@kernel(ops.Pool)
def _pool(op: ops.Pool, site: Site) -> Kernel:
    before, after, dtype = ints(op.before), ints(op.after), site.node.inputs[0].dtype
    lowest = INTEGER_RANGES.get(dtype, (-inf, inf))[0]
    is_usual = dtype in ("float32", "float64") and len(op.window) == 2 and max(op.dilations) == 1
    fits = before == after and all(2 * n <= size for n, size in zip(before, op.window, strict=True))

    def slide(x: Tensor, value: float, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
        x = padded(x, before, after, value)
        axes = zip(ints(tuple(op.spans(op.window))), op.strides, op.dilations, strict=True)
        for axis, (span, stride, gap) in enumerate(axes, 2):
            x = reduce(x.unfold(axis, span, stride)[..., ::gap], -1)
        return x

    def maximum(x: Tensor) -> Tensor:
        if not is_usual or not x.numel():
            return slide(x, lowest, torch.amax)
        if fits:
            return functional.max_pool2d(x, op.window, op.strides, before)
        return functional.max_pool2d(padded(x, before, after, lowest), op.window, op.strides)

    def mean(x: Tensor) -> Tensor:
        if is_usual and fits and x.numel():
            return functional.avg_pool2d(x, op.window, op.strides, before, count_include_pad=False)
        wide = x if dtype == "float64" else x.float()
        counts = slide(wide.new_ones((1, 1, *x.shape[2:])), 0, torch.sum)
        return (slide(wide, 0, torch.sum) / counts.clamp_(min=1)).to(x.dtype)

    return channels_first(op, maximum if op.function == "max" else mean)
