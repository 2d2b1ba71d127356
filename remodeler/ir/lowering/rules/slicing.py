"""Slice and Pad. Their bounds become dims, clamped so that they lie within the axis."""

from __future__ import annotations

from remodeler.dims import Dim, maximum, minimum, never_below
from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.onnxgraph.shapes.rules.slicing import OPEN_ENDS, TO_THE_END

_LONGEST_DIM = 120  # characters; one that is longer gets a symbol of its own


@lowers("Slice", limits="axes or steps that are not constants")
def _slice(node: SourceNode) -> Tensor:
    x, inferred = node[0], node.inferred()
    starts, ends = node.dims(1, "starts", signed=True), node.dims(2, "ends", signed=True)
    axes = node.numbers(3, "axes") or range(len(starts))
    steps = node.numbers(4, "steps") or [1] * len(starts)
    for axis, start, end, step in zip(map(node.axis, axes), starts, ends, steps, strict=True):
        first, length = _window(node, x.shape[axis], start, end, step)
        known = inferred[axis] if inferred else None
        length = _short(node, length) if known is None else known
        x = node.build.slice(x, axis, _short(node, first), length, step)
    return x


def _window(node: SourceNode, size: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim]:
    ranges = node.scope.lowering.ranges

    def clamped(index: Dim, low: int, high: Dim) -> Dim:
        if isinstance(index, int) and abs(index) >= TO_THE_END and not isinstance(size, int):
            return high if index > 0 else low
        if not never_below(index, 0, ranges):
            index += size * minimum(maximum(-index, 0, ranges=ranges), 1, ranges=ranges)
        return _short(node, minimum(maximum(index, low, ranges=ranges), high, ranges=ranges))

    if step > 0:
        first = clamped(start, 0, size)
        distance = clamped(end, 0, size) - first
    else:
        first = clamped(start, 0, size - 1)
        distance = first - (-1 if end in OPEN_ENDS else clamped(end, -1, size - 1))
    return first, (maximum(distance, 0, ranges=ranges) + abs(step) - 1) // abs(step)


def _short(node: SourceNode, dim: Dim) -> Dim:
    if len(str(dim)) <= _LONGEST_DIM:
        return dim
    return node.build.measure(node.build.dims([dim + 1])) - 1  # a bound may be -1


@lowers("Pad", since=2, limits="axes that are not constants")
def _pad(node: SourceNode) -> Tensor:
    build, x, ranges = node.build, node[0], node.scope.lowering.ranges
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    axes = [node.axis(axis) for axis in node.numbers(3, "axes") or range(x.rank)]
    pads = node.dims(1, "pads", signed=True)
    if len(pads) != 2 * len(axes):
        raise Unsupported(f"it has {len(pads)} pads for {len(axes)} axes")
    before: list[Dim] = [0] * x.rank
    after: list[Dim] = [0] * x.rank
    cuts: dict[int, tuple[Dim, Dim]] = {}
    for axis, first, last in zip(axes, pads, pads[len(axes) :], strict=False):
        before[axis], after[axis] = (maximum(pad, 0, ranges=ranges) for pad in (first, last))
        cuts[axis] = before[axis] - first, after[axis] - last

    def cropped(y: Tensor) -> Tensor:
        for axis, (front, back) in cuts.items():
            y = build.slice(y, axis, front, y.shape[axis] - front - back)
        return y

    # A negative pad may cut into a constant at the other end, but what it cuts is not repeated.
    if mode != "constant":
        return build.emit(ops.Pad(mode, tuple(before), tuple(after)), cropped(x))
    has_value = node.has(2) and node[2].shape != (0,)
    value = build.reshape(node[2], ()) if has_value else node.attribute("value", 0.0)
    return cropped(build.pad(x, before, after, value))


@lowers("CenterCropPad")
def _center_crop_pad(node: SourceNode) -> Tensor:
    build, x = node.build, node[0]
    axes = map(node.axis, node.attribute("axes", range(x.rank)))
    for axis, wanted in zip(axes, node.dims(1), strict=True):
        size = x.shape[axis]
        x = build.slice(x, axis, maximum(size - wanted, 0) // 2, minimum(size, wanted))
        lacking = maximum(wanted - size, 0)
        sides = (lacking // 2, lacking - lacking // 2)
        before, after = ([n if i == axis else 0 for i in range(x.rank)] for n in sides)
        x = build.pad(x, before, after)
    return x
