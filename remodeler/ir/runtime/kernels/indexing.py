"""Gathers and scatters. torch refuses an index that lies outside its axis."""

from __future__ import annotations

from math import prod

import torch
from torch import Tensor

from remodeler.ir import ops
from remodeler.ir.runtime.kernels.registry import Kernel, Site, kernel

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def _from_front(indices: Tensor, size: int) -> Tensor:
    if not indices.numel():
        return indices
    low, high = map(int, torch.aminmax(indices))
    if low < -size or high >= size:
        stray = low if low < -size else high
        raise IndexError(f"index {stray} is outside an axis of size {size}")
    return indices % size if low < 0 else indices


def _rows(x: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """`x` with its indexed axes as one, and a vector of the coordinates' places along it."""
    depth = indices.shape[-1]
    places = torch.zeros((), dtype=torch.int64)
    for coordinates, size in zip(indices.unbind(-1), x.shape, strict=False):
        places = places * size + _from_front(coordinates, size)
    return x.reshape(prod(x.shape[:depth]), prod(x.shape[depth:])), places.reshape(-1)


def _scatter(x: Tensor, axis: int, indices: Tensor, updates: Tensor, combine: str) -> Tensor:
    if combine == "replace":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, _REDUCTIONS[combine])


@kernel(ops.Gather)
def _gather(op: ops.Gather, site: Site) -> Kernel:
    axis = op.axis

    def run(x: Tensor, indices: Tensor) -> Tensor:
        taken = x.index_select(axis, _from_front(indices, x.shape[axis]).reshape(-1))
        return taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    return run


@kernel(ops.GatherElements)
def _gather_elements(op: ops.GatherElements, site: Site) -> Kernel:
    return lambda x, indices: x.gather(op.axis, _from_front(indices, x.shape[op.axis]))


@kernel(ops.GatherNd)
def _gather_nd(op: ops.GatherNd, site: Site) -> Kernel:
    def run(x: Tensor, indices: Tensor) -> Tensor:
        rows, places = _rows(x, indices)
        shape = (*indices.shape[:-1], *x.shape[indices.shape[-1] :])
        return rows.index_select(0, places).reshape(shape)

    return run


@kernel(ops.ScatterElements)
def _scatter_elements(op: ops.ScatterElements, site: Site) -> Kernel:
    def run(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return _scatter(x, op.axis, _from_front(indices, x.shape[op.axis]), updates, op.combine)

    return run


@kernel(ops.ScatterNd)
def _scatter_nd(op: ops.ScatterNd, site: Site) -> Kernel:
    def run(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        rows, places = _rows(x, indices)
        updates = updates.reshape(len(places), rows.shape[1])
        spread = places[:, None].expand(updates.shape)
        return _scatter(rows, 0, spread, updates, op.combine).reshape(x.shape)

    return run


@kernel(ops.NonZero)
def _non_zero(op: ops.NonZero, site: Site) -> Kernel:
    return lambda x: x.nonzero().t()
