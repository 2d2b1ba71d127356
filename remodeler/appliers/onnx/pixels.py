"""Writes a resize as two gathers and two products with small matrices.

ONNX's own `Resize` antialiases only from opset 18, would need the whole frame as floats, and leaves
the model's size unknown after a crop. Distances are whole numbers here, so no size rounds them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from remodeler.appliers.onnx.values import Size, Value
from remodeler.dims import Dim
from remodeler.model.resizing import Side
from remodeler.model.steps import Resize, shape_after
from remodeler.onnxgraph.graph.builder import NodeBuilder


class _Pass(NamedTuple):
    pixels: Value  # the places that it reads, in one row
    weights: Value  # [groups, block, taps]
    is_inside: Value  # [groups, block, 1]


def resized(nodes: NodeBuilder, size: Size, step: Resize, value: str) -> Value:
    if step.fill is None or step.antialias or step.is_static:
        return _resampled(nodes, size, step, value)
    # A narrow filter costs by the pixels that it makes, so it is spared those that are filled.
    sides = tuple(Side(side.source, side.scaled, 0, side.scaled) for side in step.sides)
    x = _resampled(nodes, size, replace(step, sides=sides, fill=None), value)
    starts = [-side.offset for side in step.sides]
    ends = [side.size - side.scaled + side.offset for side in step.sides]
    before, after = ([0] * len(dims) for dims in (step.before, step.after))
    pads = [*before, *starts, *after, *before, *ends, *after]
    x = x.op("Pad", nodes.add("Concat", *map(size, pads), axis=0), step.fill)
    return x.reshaped(size, *shape_after(step, ()))  # type: ignore[arg-type]


def _resampled(nodes: NodeBuilder, size: Size, step: Resize, value: str) -> Value:
    (height, width), axis = step.sides, len(step.before)
    rows, columns = (_pass(nodes, size, step, side) for side in step.sides)
    (before, after), rank = step.counts, axis + 2 + len(step.after)
    x = Value(nodes, value, step.source).op("Gather", rows.pixels, axis=axis)
    x = x.op("Transpose", perm=[*range(axis), *range(axis + 1, rank), axis])
    x = x.op("Gather", columns.pixels, axis=axis).cast(step.target)
    across, down = step.taps(width), step.taps(height)
    picked = down.groups * down.count
    x = _weighted(
        step, columns, x.reshaped(size, before, across.groups, across.count, after * picked)
    )
    if step.limits and step.antialias:
        x = x.clipped(*step.limits)
    x = x.reshaped(size, before, width.size * after, picked).op("Transpose", perm=[0, 2, 1])
    x = _weighted(step, rows, x.reshaped(size, before, down.groups, down.count, width.size * after))
    if step.limits:
        x = x.clipped(*step.limits)
    return x.reshaped(size, *step.before, height.size, width.size, *step.after)


def _weighted(step: Resize, own: _Pass, x: Value) -> Value:
    x = own.weights.op("MatMul", x)
    return x + (own.is_inside * -step.fill + step.fill) if step.fill else x


def _pass(nodes: NodeBuilder, size: Size, step: Resize, side: Side) -> _Pass:
    def constant(values: object) -> Value:
        return Value(nodes, nodes.constant(values), "int64")

    def counted(count: Dim) -> Value:
        if isinstance(count, int):
            return constant(range(count))
        return constant(0).op("Range", nodes.with_axes("Squeeze", size(count), [0]), 1)

    source, scaled, offset = (Value(nodes, size(dim), "int64") for dim in side[:3])
    groups, block, count = step.taps(side)
    places = counted(side.size).reshaped(size, groups, block, 1) + offset
    is_inside = (places > -1).op("And", places < scaled).cast(step.target)
    if step.filter == "nearest":
        nearest = (places * 2 + int(step.antialias)) * source / (scaled * 2)
        return _Pass(nearest.clipped(0, source - 1).reshaped(size, -1), is_inside, is_inside)
    # In these units, a pixel of the frame is `2 * scaled` wide, and the filter's radius is `unit`s.
    unit = (source.clipped(scaled) if step.antialias else scaled) * 2
    centres = (places * 2 + 1) * source
    lowest = (counted(groups).unsqueezed(1).unsqueezed(2) * block + offset) * 2 + 1
    start = lowest * source - unit * step.radius + scaled
    first = (start - start.op("Mod", scaled * 2)) / (scaled * 2)
    pixels = first + counted(count)
    distances = ((pixels * 2 + 1) * scaled - centres).op("Abs").cast(step.target)
    weights = _filtered(step, distances / unit.cast(step.target))
    if step.antialias:
        weights = weights * (pixels > -1).op("And", pixels < source).cast(step.target)
        weights = weights / weights.reduced("ReduceSum", 2, keeps=True).clipped(0.01)
    return _Pass(pixels.clipped(0, source - 1).reshaped(size, -1), weights * is_inside, is_inside)


def _filtered(step: Resize, x: Value) -> Value:
    if step.filter == "bilinear":
        return (x * -1 + 1).clipped(0)
    a, near, far = step.sharpness, x.clipped(0, 1), x.clipped(1, 2)  # each piece ends at 0
    return (near * (a + 2) - (a + 3)) * near * near + 1 + (far - 1) * (far - 2) * (far - 2) * a
