"""Slice and Pad, whose bounds may pass a dynamic size."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.onnxgraph.shapes import arrays, scalars
from remodeler.onnxgraph.shapes.errors import Conflict
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.node import RUN_TIME, ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.rules.reshaping import given_axes
from remodeler.onnxgraph.shapes.values import Comparison, Element, Tensor

TO_THE_END = 2**31 - 1  # exporters write this or more; no dim is taken to reach it
OPEN_ENDS = (TO_THE_END, 2**63 - 1)  # onnxruntime reads these as open in either direction


@shape_rule("Slice")
def _slice(node: ShapeNode) -> Tensor:
    data, shape = node.tensor(0), node.shape(0)
    if any(node.has(index) and node.tensor(index).elements is None for index in range(1, 5)):
        return node.output((None,) * len(shape))
    starts, ends = node.elements(1, "starts"), node.elements(2, "ends")
    axes = given_axes(node, 3) or range(len(starts))
    steps = node.elements(4) if node.has(4) else (1,) * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise Conflict("the starts, ends, axes and steps differ in number")
    dims, elements = list(shape), data.elements
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if axis is None:
            return node.output((None,) * len(shape))
        axis = node.axis(axis, len(shape))
        first, length = _window(node, dims[axis], start, end, step)
        if elements is not None and isinstance(first, int) and isinstance(length, int):
            assert isinstance(step, int)
            kept = range(first, first + length * step, step)
            elements = arrays.take(elements, tuple(dims), axis, kept)
        else:
            elements = None
        dims[axis] = length
    return Tensor(data.dtype, tuple(dims), elements)


def _window(
    node: ShapeNode, size: Dim, start: Element, end: Element, step: Element
) -> tuple[Dim | None, Dim]:
    """The first index, where the step is a constant, and the length."""
    facts = node.facts
    if step == 0:
        raise Conflict("a step is 0")
    if isinstance(start, Dim) and isinstance(end, Dim) and isinstance(step, Dim):
        size, start, end, step = map(facts.simplify, (size, start, end, step))
        if facts.at_least(step, 0):
            first, distance = _forwards(facts, size, start, end)
        elif facts.at_least(0, step):
            first, distance = _backwards(facts, size, start, end)
        else:
            return None, node.fresh("the direction of its step depends on the sizes")
        stride = facts.max(step, -step)
        return first if isinstance(step, int) else None, (distance + stride - 1) // stride
    return None, node.fresh(RUN_TIME, key=(size, start, end, step))


def _forwards(facts: Facts, size: Dim, start: Dim, end: Dim) -> tuple[Dim, Dim]:
    start, end = _from_front(facts, size, start), _from_front(facts, size, end)
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
        return max(start, 0), max(min(end, size) - max(start, 0), 0)
    if start == 0 and end == size:
        return 0, size
    # Each clamp as one `min` over differences, since `size - max(size - 3, 0)` is `min(size, 3)`.
    distance = facts.min(end - start, size - start, end, size)
    return facts.max(start, 0), facts.max(distance, 0)


def _backwards(facts: Facts, size: Dim, start: Dim, end: Dim) -> tuple[Dim, Dim]:
    first = facts.min(facts.max(_from_front(facts, size, start), 0), size - 1)
    last = -1 if end in OPEN_ENDS else facts.max(_from_front(facts, size, end), -1)
    return first, facts.max(first - last, 0)


def _from_front(facts: Facts, size: Dim, index: Dim) -> Dim:
    """The index, counted from the front. It may still lie outside the axis."""
    if isinstance(index, int):
        if abs(index) >= TO_THE_END and not isinstance(size, int):
            return size if index > 0 else -1
        return index + size if index < 0 else index
    is_negative = scalars.compare(facts, ">=", -index - 1)
    if isinstance(is_negative, Comparison):
        return index + size * scalars.indicator(facts, is_negative)
    return index + size * is_negative


@shape_rule("Pad", since=2)
def _pad(node: ShapeNode) -> Tensor:
    shape = node.shape(0)
    axes = given_axes(node, 3) or range(len(shape))
    if None in axes or (node.has(1) and node.tensor(1).elements is None):
        return node.output((None,) * len(shape))
    pads = node.elements(1, "pads")
    if len(pads) != 2 * len(axes):
        raise Conflict(f"{len(axes)} axes need {2 * len(axes)} pads, but there are {len(pads)}")
    dims = list(shape)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        axis = node.axis(axis or 0, len(shape))
        if isinstance(before, Dim) and isinstance(after, Dim):
            dims[axis] += before + after
            node.facts.require_at_least(dims[axis], 0, f"axis {axis} after padding")
        else:
            dims[axis] = node.fresh(RUN_TIME, key=("pad", dims[axis], before, after))
    return node.output(dims)


@shape_rule("CenterCropPad")
def _center_crop_pad(node: ShapeNode) -> Tensor:
    dims = list(node.shape(0))
    for axis, size in zip(node.attribute("axes", range(len(dims))), node.elements(1), strict=True):
        dims[node.axis(axis, len(dims))] = node.size(size)
    return node.output(dims)
