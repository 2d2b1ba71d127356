"""Gathers and scatters. Each index is counted from the front before tract sees it."""

from __future__ import annotations

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import emits
from remodeler.dims import symbol
from remodeler.ir import ops
from remodeler.ir.graph import Shape, Tensor
from remodeler.ir.ops import Type
from remodeler.ir.ops.base import volume


def _from_front(build: Emitter, indices: Tensor, sizes: Shape) -> Tensor:
    """`sizes` are those of the axes that the last axis of the indices runs over, or one for all."""
    if indices.data is not None and (indices.data >= 0).all():
        return indices
    limits = build.scalar(sizes[0]) if len(sizes) == 1 else build.dims(sizes)
    return build.select(build.binary("less", indices, 0), build.add(indices, limits), indices)


@emits
def gather(build: Emitter, op: ops.Gather, x: Tensor, indices: Tensor) -> Tensor:
    like = op.infer([x, indices])[0]
    if indices.data is not None and indices.data.size == 1 and indices.rank <= 1:
        index, size = indices.data.item(), x.shape[op.axis]
        one = build.slice(x, op.axis, index + size * (index < 0), 1)
        return one if indices.rank else build.squeeze(one, op.axis)
    # This is the one op in which tract counts a negative index from the end.
    return build.call("tract_core_gather", x, indices, like=like, axis=op.axis)


@emits
def gather_elements(build: Emitter, op: ops.GatherElements, x: Tensor, indices: Tensor) -> Tensor:
    places, like = _from_front(build, indices, (x.shape[op.axis],)), Type(x.dtype, indices.shape)
    return build.call("tract_core_gather_elements", x, places, like=like, axis=op.axis)


@emits
def gather_nd(build: Emitter, op: ops.GatherNd, x: Tensor, indices: Tensor) -> Tensor:
    places = _coordinates(build, x, indices)
    return build.call(
        "tract_core_gather_nd", x, places, like=op.infer([x, places])[0], batch_dims=0
    )


@emits
def scatter_elements(
    build: Emitter, op: ops.ScatterElements, x: Tensor, indices: Tensor, updates: Tensor
) -> Tensor:
    places, how = _from_front(build, indices, (x.shape[op.axis],)), _reduction(op.combine)
    return build.call(
        "tract_core_scatter_elements", x, places, updates, axis=op.axis, reduction=how
    )


@emits
def scatter_nd(
    build: Emitter, op: ops.ScatterNd, x: Tensor, indices: Tensor, updates: Tensor
) -> Tensor:
    places = _coordinates(build, x, indices)
    return build.call("tract_core_scatter_nd", x, places, updates, reduction=_reduction(op.combine))


def _coordinates(build: Emitter, x: Tensor, indices: Tensor) -> Tensor:
    depth = indices.shape[-1]
    assert isinstance(depth, int)
    return _from_front(build, indices, x.shape[:depth])


def _reduction(combine: str) -> str:
    return "none" if combine == "replace" else combine


@emits
def non_zero(build: Emitter, op: ops.NonZero, x: Tensor) -> Tensor:
    """The top of a mask, since tract's sort keeps ties in their order."""
    mask = build.reshape(build.cast(build.cast(x, "bool"), "int64"), (volume(x.shape),))
    count = build.new_symbol()
    build.sizes.measured[count] = build.reshape(build.reduce("sum", mask, [0]), ())
    # Its length stays this tensor, since tract drops a sort that is read only for its size.
    flat = build.node(ops.TopK(0, symbol(count), True), mask).outputs[1]
    strides = build.dims([volume(x.shape[axis + 1 :]) for axis in range(x.rank)])
    quotients = build.div(build.unsqueeze(flat, 0), build.unsqueeze(strides, 1))
    return build.binary("fmod", quotients, build.unsqueeze(build.dims(x.shape), 1))
