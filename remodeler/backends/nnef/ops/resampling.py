"""Resize, as a weighted gather along one axis after another, and GridSample."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.ops.elementwise import exact_quotient
from remodeler.backends.nnef.registry import emits
from remodeler.dims import Dim
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.ops import Type
from remodeler.ir.ops.base import with_axis

# Under these, a whole factor repeats each element.
_REPEATING = {
    ("asymmetric", "floor"),
    *(
        (c, f"round_prefer_{r}")
        for c in ("half_pixel", "pytorch_half_pixel")
        for r in ("floor", "ceil")
    ),
}


@emits
def resize(build: Emitter, op: ops.Resize, x: Tensor) -> Tensor:
    if op.mode != "nearest" and not is_float(x.dtype):
        return build.via("float32", partial(build.emit, op), x)
    for axis in reversed(range(x.rank)):  # inner axes first, while there is least to move
        old, new, scale = x.shape[axis], op.shape[axis], op.scales[axis]
        if old == new and scale in (0, 1):
            continue
        factor = new // old if old else 0
        is_whole = isinstance(factor, int) and old * factor == new and scale in (0, factor)
        y = _upsampled(build, op, x, axis, factor) if is_whole else None
        if y is None:
            sample = _nearest if op.mode == "nearest" else _interpolated
            y = sample(build, op, x, axis, _places(build, op, old, new, scale))
        x = y
    return x


def _upsampled(build: Emitter, op: ops.Resize, x: Tensor, axis: int, factor: Dim) -> Tensor | None:
    """The usual ways to grow by a whole factor, without a gather."""
    assert isinstance(factor, int)
    shape, size = with_axis(x.shape, axis, op.shape[axis]), x.shape[axis]
    if op.mode == "nearest" and (op.coordinates, op.rounding) in _REPEATING:
        spaced = build.unsqueeze(x, axis + 1)
        return build.reshape(build.expand(spaced, with_axis(spaced.shape, axis + 1, factor)), shape)
    if op.mode != "linear" or op.coordinates not in ("half_pixel", "pytorch_half_pixel"):
        return None
    if not build.is_static and x.dtype == "float32":
        return build.call(
            "tract_core_resize",
            x,
            like=Type(x.dtype, shape),
            scales=list(with_axis((1.0,) * x.rank, axis, float(factor))),
            coord_transformer="half_pixel",
            interpolator="linear",
        )
    # Each element gives `factor` new ones, as mixtures of itself and its two neighbours.
    sides = with_axis((0,) * x.rank, axis, 1)
    padded = build.unsqueeze(build.emit(ops.Pad("edge", sides, sides), x), axis + 1)
    offsets = (np.arange(factor) + 0.5) / factor - 0.5
    shares = np.maximum(-offsets, 0), 1 - np.abs(offsets), np.maximum(offsets, 0)
    weights = (build.along(literal(share, x.dtype), axis + 1, padded.rank) for share in shares)
    terms = (build.mul(build.slice(padded, axis, i, size), w) for i, w in enumerate(weights))
    return build.reshape(reduce(build.add, terms), shape)


def _places(build: Emitter, op: ops.Resize, old: Dim, new: Dim, given: float) -> Tensor:
    """Where each new element lies among the old. In float32, in which the source decides ties."""
    divide, size = partial(exact_quotient, build), partial(build.scalar, dtype="float32")
    index = build.cast(build.iota(new), "float32")
    scale = literal(given, "float32") if given else divide(size(new), size(old))
    if op.coordinates == "asymmetric":
        return divide(index, scale)
    if op.coordinates == "align_corners":
        return divide(build.mul(index, size(old - 1)), build.binary("max", size(new - 1), 1))
    places = divide(build.add(index, 0.5), scale)
    if op.coordinates == "half_pixel_symmetric":
        spare = build.sub(1, divide(size(new), build.mul(scale, size(old))))
        places = build.add(build.mul(build.mul(size(old), 0.5), spare), places)
    places = build.sub(places, 0.5)
    if op.coordinates == "pytorch_half_pixel":  # a lone element lies at 0
        return build.mul(places, build.binary("min", size(new - 1), 1))
    return places


def _taken(build: Emitter, x: Tensor, axis: int, places: Tensor) -> Tensor:
    last = build.scalar(x.shape[axis] - 1)
    inside = build.binary("min", build.binary("max", build.cast(places, "int64"), 0), last)
    return build.emit(ops.Gather(axis), x, inside)


def _nearest(build: Emitter, op: ops.Resize, x: Tensor, axis: int, places: Tensor) -> Tensor:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(op.rounding, 0)
    goes_up = op.rounding in ("round_prefer_floor", "ceil")
    return _taken(
        build, x, axis, build.unary("ceil" if goes_up else "floor", build.add(places, shift))
    )


def _interpolated(build: Emitter, op: ops.Resize, x: Tensor, axis: int, places: Tensor) -> Tensor:
    offsets = (0, 1) if op.mode == "linear" else (-1, 0, 1, 2)
    first, size = build.unary("floor", places), build.scalar(x.shape[axis], "float32")
    taps = [build.add(first, offset) for offset in offsets]
    gaps = [build.unary("abs", build.sub(tap, places)) for tap in taps]
    weights = [_weight(build, op, gap, n in (0, 1)) for gap, n in zip(gaps, offsets, strict=True)]
    if op.exclude_outside:
        for i, tap in enumerate(taps):
            inside = build.binary(
                "and", build.binary("less", -1, tap), build.binary("less", tap, size)
            )
            weights[i] = build.select(inside, weights[i], 0)
        total = reduce(build.add, weights)
        weights = [build.div(weight, total) for weight in weights]
    terms = (
        build.mul(
            _taken(build, x, axis, tap), build.along(build.cast(weight, x.dtype), axis, x.rank)
        )
        for tap, weight in zip(taps, weights, strict=True)
    )
    return reduce(build.add, terms)


def _weight(build: Emitter, op: ops.Resize, gap: Tensor, is_near: bool) -> Tensor:
    if op.mode == "linear":
        return build.sub(1, gap)
    a = op.cubic_coefficient
    first, *rest = (a + 2, -a - 3, 0, 1) if is_near else (a, -5 * a, 8 * a, -4 * a)
    return reduce(lambda y, c: build.add(build.mul(y, gap), c), rest, literal(first, "float32"))


@emits
def grid_sample(build: Emitter, op: ops.GridSample, x: Tensor, grid: Tensor) -> Tensor:
    if (op.mode, op.outside) == ("cubic", "border"):
        # tract holds the point inside the image, where only its neighbours should be. One more
        # row and column on each side reach as far as a point can differ from the edge.
        extents = [size - 1 if op.align_corners else size for size in reversed(x.shape[2:])]
        old = build.cast(build.dims(extents), grid.dtype)
        grid = build.mul(grid, build.div(old, build.add(old, 2)))
        x = build.emit(ops.Pad("edge", (0, 0, 1, 1), (0, 0, 1, 1)), x)
    return build.call(
        "tract_core_grid_sample",
        x,
        grid,
        like=op.infer([x, grid])[0],
        mode=op.mode if op.mode == "nearest" else f"bi{op.mode}",
        padding_mode=op.outside,
        align_corners=op.align_corners,
    )
