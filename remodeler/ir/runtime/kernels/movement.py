"""Rearrangements, which are views where torch can make one, and tensors made from sizes."""

from __future__ import annotations

import torch
from torch import Tensor

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.registry import Kernel, Site, ints, kernel


@kernel(ops.Reshape)
def _reshape(op: ops.Reshape, site: Site) -> Kernel:
    shape = op.shape
    return lambda x: x.reshape(shape)


@kernel(ops.Transpose)
def _transpose(op: ops.Transpose, site: Site) -> Kernel:
    order = op.order
    return lambda x: x.permute(order)


@kernel(ops.Expand)
def _expand(op: ops.Expand, site: Site) -> Kernel:
    shape = op.shape
    return lambda x: x.expand(shape)


@kernel(ops.Slice)
def _slice(op: ops.Slice, site: Site) -> Kernel:
    axis, (start, length) = op.axis, ints((op.start, op.length))
    if length == 0:
        return lambda x: x.narrow(axis, 0, 0)
    last = start + (length - 1) * op.step
    first, span = min(start, last), abs(last - start) + 1
    if first < 0 or length < 0:
        raise ValueError(f"it would take {length} elements from index {start}")
    if op.step == 1:
        return lambda x: x.narrow(axis, first, span)
    spaced = (*[slice(None)] * axis, slice(None, None, min(abs(op.step), span)))
    if op.step > 0:
        return lambda x: x.narrow(axis, first, span)[spaced]
    return lambda x: x.narrow(axis, first, span)[spaced].flip(axis)


@kernel(ops.Concat)
def _concat(op: ops.Concat, site: Site) -> Kernel:
    axis = op.axis
    return lambda *parts: torch.cat(parts, axis)


def padded(x: Tensor, before: tuple[int, ...], after: tuple[int, ...], value: float = 0) -> Tensor:
    """Along the last axes. A negative amount cuts."""
    amounts = [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
    return torch.constant_pad_nd(x, amounts, value) if any(amounts) else x


@kernel(ops.Pad)
def _pad(op: ops.Pad, site: Site) -> Kernel:
    before, after = ints(op.before), ints(op.after)
    if op.mode == "constant":
        return lambda x, value: padded(x, before, after, value.item())

    def run(x: Tensor) -> Tensor:
        for axis, size in enumerate(x.shape):
            if before[axis] or after[axis]:
                places = torch.arange(-before[axis], size + after[axis])
                x = x.index_select(axis, _within(places, size, op.mode))
        return x

    return run


def _within(places: Tensor, size: int, mode: str) -> Tensor:
    if mode == "wrap":
        return places % size
    if mode == "edge" or size == 1:
        return places.clamp(0, size - 1)
    return size - 1 - (places % (2 * size - 2) - (size - 1)).abs()


@kernel(ops.Dims)
def _dims(op: ops.Dims, site: Site) -> Kernel:
    return lambda: torch.tensor(op.values, dtype=torch.int64)


@kernel(ops.Iota)
def _iota(op: ops.Iota, site: Site) -> Kernel:
    (length,) = ints((op.length,))
    return lambda: torch.arange(length)
