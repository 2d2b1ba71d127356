"""Ops that cut, join, pad or resize along some axes, and leave the others alone."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.onnxgraph.editing.batching.builder import Size
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.lanes import Lane, beside
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import Operand
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.rules.reshaping import at_lane


@batch_rule("Slice")
def _slice(node: BatchNode) -> Operand | Sequence[Operand]:
    data, shape, build = node.operand(0), node.result_shape(), node.build
    starts, ends = node.sizes(1, "starts"), node.sizes(2, "ends")
    axes = [axis % len(shape) for axis in node.ints(3, "axes") or range(len(starts))]
    steps: Sequence[Size] = node.sizes(4) if node.has(4) else [1] * len(axes)
    # Exporters write `x[:]` and `x[:1]` on the batch, and a slice that takes all is left out.
    cuts = [
        (start, end, axis, step)
        for start, end, axis, step in zip(starts, ends, axes, steps, strict=True)
        if step != 1 or shape[axis] != data.shape[axis]
    ]
    if not cuts:
        return data
    seating = node.seat(beside(data, [cut[2] for cut in cuts]))
    cuts = [(start, end, seating.shifted(axis), step) for start, end, axis, step in cuts]
    columns = [list(column) for column in zip(*cuts, strict=True)]
    if build.opset < 10:
        return node.run(seating, starts=columns[0], ends=columns[1], axes=columns[2])
    seating.names[1:] = map(build.vector, columns)
    return node.run(seating)


@batch_rule("Concat")
def _concat(node: BatchNode) -> list[Operand]:
    axis, indices = node.axis(1), range(len(node.step.inputs))
    seating = node.seat(beside(node.operand(next(filter(node.varies, indices))), [axis], indices))
    return node.run(seating, axis=seating.shifted(axis))


@batch_rule("Split")
def _split(node: BatchNode) -> list[Operand]:
    axis = node.axis(0)
    seating = node.seat(beside(node.operand(0), [axis], outputs=len(node.step.outputs)))
    return node.run(seating, axis=seating.shifted(axis))


@batch_rule("Pad")
def _pad(node: BatchNode) -> list[Operand]:
    data, given = node.operand(0), node.sizes(1, "pads")
    rank = len(data.shape)
    before: list[Size] = [0] * rank
    after = before.copy()
    axes = node.ints(3) or range(rank)
    for position, axis in enumerate(axes):
        before[axis], after[axis] = given[position], given[position + len(axes)]
    busy = [axis for axis in range(rank) if (before[axis], after[axis]) != (0, 0)]
    seating = node.seat(beside(data, busy))
    pads = at_lane(seating, before, 0) + at_lane(seating, after, 0)
    if not node.has(1):
        return node.run(seating, pads=pads)
    seating.names[1] = node.build.vector(pads)
    return node.run(seating._replace(names=seating.names[:3]))


@batch_rule("Resize Upsample")
def _resize(node: BatchNode) -> list[Operand]:
    """Runtimes resize only at some ranks, so the rows go on an axis that keeps its size."""
    data, shape, build = node.operand(0), node.result_shape(), node.build
    node.require_shared(1, 2, 3)
    axes = [axis % len(shape) for axis in node.attribute("axes") or range(len(shape))]
    free = [axis for axis in range(len(shape)) if axis not in axes]
    mode = node.attribute("coordinate_transformation_mode")
    by_sizes = node.has(3) and node.operand(3).shape != (0,)
    stretches = node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch"
    if mode != "tf_crop_and_resize" and (stretches or not by_sizes):
        kept = [data.shape[axis] == shape[axis] for axis in axes]
        if not by_sizes:  # a scale near 1 may keep the size, and still move the samples
            scales = node.attribute("scales") or node.elements(1 if build.opset < 11 else 2)
            kept = [scale == 1 for scale in scales]
        free += [axis for axis, is_kept in zip(axes, kept, strict=True) if is_kept]
    lanes = [Lane({0: axis}, [axis]) for axis in sorted(free) if axis < 2]
    if not lanes:
        raise NoRule("it resizes the leading axes")
    seating = node.seat(lanes)
    if by_sizes and (axis := seating.lane.inputs[0]) in axes:
        sizes = node.sizes(3)
        sizes[axes.index(axis)] = build.size(build.grown(shape, seating.place(axis))[axis])
        seating.names[3] = build.vector(sizes)
    return node.run(seating)
