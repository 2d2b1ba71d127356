"""Reshaping, slicing and joining."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import emits
from remodeler.backends.nnef.sizes import factors_of
from remodeler.dims import Dim, maximum, minimum, symbol, symbols_of
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.graph import Shape, Tensor
from remodeler.ir.ops import Type
from remodeler.ir.ops.base import volume, with_axis


@emits
def reshape(build: Emitter, op: ops.Reshape, x: Tensor) -> Tensor:
    """Group by group, so that tract can follow, and stream, the axes that only move."""
    unbound = set().union(*map(factors_of, op.shape)).difference(*map(factors_of, x.shape))
    if any(build.sizes.is_opaque(symbol(factor)) for factor in unbound):
        return _by_index(build, x, op.shape)
    for start, count, sizes in reversed(list(_groups(x.shape, op.shape))):
        x = _regrouped(build, x, start, count, sizes)
    return x


def _groups(old: Shape, new: Shape) -> Iterator[tuple[int, int, Shape]]:
    """The shortest runs of old axes with the volume of a run of new ones: start, count, sizes."""
    i = j = 0
    while i < len(old) or j < len(new):
        spans = [(m, n) for m in range(len(old) - i + 1) for n in range(len(new) - j + 1)][1:]
        spans.sort(key=lambda span: (span != (1, 1), sum(span)))
        fitting = ((m, n) for m, n in spans if volume(old[i : i + m]) == volume(new[j : j + n]))
        m, n = next(fitting, (len(old) - i, len(new) - j))
        if old[i : i + m] != new[j : j + n]:
            yield i, m, new[j : j + n]
        i, j = i + m, j + n


def _regrouped(build: Emitter, x: Tensor, start: int, count: int, sizes: Shape) -> Tensor:
    old = x.shape[start : start + count]
    like = Type(x.dtype, (*x.shape[:start], *sizes, *x.shape[start + count :]))
    if old == sizes:
        return x
    if volume(old) != volume(sizes):  # equal only by what the source requires, as T and 2*(T//2)
        flat = _regrouped(build, x, start, count, (volume(old),))
        return _regrouped(build, build.window(flat, start, 0, volume(sizes)), start, 1, sizes)
    if not old:
        return build.call("unsqueeze", x, like=like, axes=list(range(start, start + len(sizes))))
    if not sizes:
        return build.call("squeeze", x, like=like, axes=list(range(start, start + count)))
    build.regrouped.update(*map(symbols_of, sizes))
    build.merged.update(sizes if count > 1 else ())
    return build.call(
        "reshape", x, like=like, shape=list(sizes), axis_start=start, axis_count=count
    )


def _by_index(build: Emitter, x: Tensor, shape: Shape) -> Tensor:
    """tract learns a size that depends on data only from a tensor that has it."""
    places = literal(0, "int64")
    for axis, size in enumerate(shape):
        steps = build.mul(
            build.iota(size, axis, len(shape)), build.scalar(volume(shape[axis + 1 :]))
        )
        places = build.add(places, steps)
    return build.emit(ops.Gather(0), build.reshape(x, (volume(x.shape),)), places)


@emits
def transpose(build: Emitter, op: ops.Transpose, x: Tensor) -> Tensor:
    return build.call("transpose", x, like=op.infer([x])[0], axes=list(op.order))


@emits
def expand(build: Emitter, op: ops.Expand, x: Tensor) -> Tensor:
    if all(isinstance(dim, int) for dim in (*x.shape, *op.shape)) and build.is_static:
        repeats = [new // old for old, new in zip(x.shape, op.shape, strict=True)]
        return build.call("tile", x, like=Type(x.dtype, op.shape), repeats=repeats)
    return build.stretch(x, op.shape)


@emits
def slice_(build: Emitter, op: ops.Slice, x: Tensor) -> Tensor:
    """tract's own stride fails to load on an axis that a reshape made, but only it can stream."""
    axis, size = op.axis, x.shape[op.axis]
    if op.step == 1 or op.length == 1:
        return build.window(x, axis, op.start, op.length)
    if op.step > 0 and isinstance(size, int) and not any(op.dims()):
        return _first_of_each_run(build, op, x)
    is_plain = symbols_of(size) and build.regrouped.isdisjoint(symbols_of(size))
    # The bounds of an empty one may lie outside the axis.
    if op.step < 0 or not is_plain or not build.never_below(op.length, 1):
        places = build.add(build.mul(build.iota(op.length), op.step), build.scalar(op.start))
        return build.emit(ops.Gather(axis), x, places)
    span: Dim = (op.length - 1) * op.step + 1
    if (size - op.start + op.step - 1) // op.step == op.length:
        span = size - op.start  # an open end can be streamed
    like = Type(x.dtype, with_axis(x.shape, axis, op.length if isinstance(span, int) else None))
    x = build.slice(x, axis, op.start, span)
    return build.call("tract_core_downsample", x, like=like, axis=axis, stride=op.step)


def _first_of_each_run(build: Emitter, op: ops.Slice, x: Tensor) -> Tensor:
    """A stride over fixed sizes, in standard operations."""
    axis, span, none = op.axis, op.length * op.step, (0,) * x.rank
    x = build.pad(x, none, with_axis(none, axis, maximum(span - x.shape[axis], 0)))
    start = minimum(op.start, x.shape[axis] - span)
    x = build.slice(x, axis, start, span)
    runs = build.reshape(x, (*x.shape[:axis], op.length, op.step, *x.shape[axis + 1 :]))
    return build.pick(runs, axis + 1, op.start - start)


@emits
def concat(build: Emitter, op: ops.Concat, *parts: Tensor) -> Tensor:
    others = [None if axis == op.axis else dim for axis, dim in enumerate(parts[0].shape)]
    filled = [build.conform(x, others) for x in parts if x.shape[op.axis] != 0]
    if len(filled) == 1:
        return filled[0]
    return build.call("concat", filled, like=op.infer(parts)[0], axis=op.axis)
