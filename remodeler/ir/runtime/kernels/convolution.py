"""Convolutions. torch takes NHWC as a view that has the channels first, over the same memory."""

from __future__ import annotations

import torch
from torch import Tensor

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.elementwise import activation
from remodeler.ir.runtime.kernels.movement import padded
from remodeler.ir.runtime.kernels.onednn import LEAST_WORK, Geometry, packed_convolution
from remodeler.ir.runtime.kernels.registry import Kernel, Site, ints, kernel


def channels_first(op: ops.Windowed, run: Kernel) -> Kernel:
    """The kernel for the op's layout, from one that takes and gives the channels first."""
    if not op.channels_last:
        return run
    rank = len(op.strides) + 2
    first, last = (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)

    def wrapped(x: Tensor, *weights: Tensor) -> Tensor:
        if weights:
            weights = (weights[0].permute(first), *weights[1:])
        y: Tensor = run(x.contiguous().permute(first), *weights)
        return y.permute(last)

    return wrapped


@kernel(ops.Conv)
def _conv(op: ops.Conv, site: Site) -> Kernel:
    before, after, activate = ints(op.before), ints(op.after), activation(op.activation)
    is_even, none = before == after, (0,) * len(before)
    pads = before if is_even else none
    packed = None
    if op.channels_last and len(pads) == 2:
        geometry = Geometry(pads, op.strides, op.dilations, op.groups)
        packed = packed_convolution(site, geometry, op.activation, lambda w: w.permute(0, 3, 1, 2))

    def run(x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        if not is_even:
            x = padded(x, before, after)
        if packed and x.numel() * weights.numel() >= LEAST_WORK * x.shape[1]:
            return packed(x, bias)
        return activate(
            torch.convolution(
                x, weights, bias, op.strides, pads, op.dilations, False, none, op.groups
            )
        )

    return channels_first(op, run)


@kernel(ops.ConvTranspose)
def _conv_transpose(op: ops.ConvTranspose, site: Site) -> Kernel:
    before, after, activate = ints(op.before), ints(op.after), activation(op.activation)
    is_even, none = before == after and min(before) >= 0, (0,) * len(before)
    geometry = op.strides, before if is_even else none, op.dilations, True, none, op.groups

    def run(x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        if is_even:
            return activate(torch.convolution(x, weights, bias, *geometry))
        y = torch.convolution(x, weights, None, *geometry)
        y = padded(y, tuple(-n for n in before), tuple(-n for n in after))
        return activate(y if bias is None else y.add_(bias.reshape(-1, *[1] * len(before))))

    return channels_first(op, run)
