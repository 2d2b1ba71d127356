"""Gathers and scatters."""

from __future__ import annotations

from remodeler.dims import Dim, never_below
from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.base import volume
from remodeler.ir.ops.indexing import Combination


def _indices(node: SourceNode) -> Tensor:
    return node.build.cast(node[1], "int64")


def _combination(node: SourceNode) -> Combination:
    reduction: Combination = node.choice("reduction", "none", "add", "mul", "max", "min")
    return "replace" if reduction not in ("add", "mul", "max", "min") else reduction


@lowers("Gather")
def _gather(node: SourceNode) -> Tensor:
    x, axis = node[0], node.axis(node.attribute("axis", 0))
    if node[1].rank == 0 and isinstance(index := node.elements(1)[0], Dim):
        if isinstance(index, int) and index < 0:
            return node.build.pick(x, axis, x.shape[axis] + index)
        if never_below(index, 0, node.scope.lowering.ranges):
            return node.build.pick(x, axis, index)
    return node.build.emit(ops.Gather(axis), x, _indices(node))


@lowers("GatherElements")
def _gather_elements(node: SourceNode) -> Tensor:
    op = ops.GatherElements(node.axis(node.attribute("axis", 0)))
    return node.build.emit(op, node[0], _indices(node))


@lowers("GatherND")
def _gather_nd(node: SourceNode) -> Tensor:
    build, indices = node.build, _indices(node)
    batch = [  # each batch axis becomes one more coordinate
        build.expand(build.iota(indices.shape[axis], axis, indices.rank), (*indices.shape[:-1], 1))
        for axis in range(node.attribute("batch_dims", 0))
    ]
    return build.emit(ops.GatherNd(), node[0], build.concat([*batch, indices], indices.rank - 1))


@lowers("ScatterElements", "Scatter")
def _scatter_elements(node: SourceNode) -> Tensor:
    op = ops.ScatterElements(node.axis(node.attribute("axis", 0)), _combination(node))
    return node.build.emit(op, node[0], _indices(node), node[2])


@lowers("ScatterND")
def _scatter_nd(node: SourceNode) -> Tensor:
    return node.build.emit(ops.ScatterNd(_combination(node)), node[0], _indices(node), node[2])


@lowers("Compress")
def _compress(node: SourceNode) -> Tensor:
    build, x = node.build, node[0]
    if "axis" not in node.attributes:
        x = build.reshape(x, (volume(x.shape),))
    chosen = build.squeeze(build.emit(ops.NonZero(), node[1]), 0)
    return build.emit(ops.Gather(node.axis(node.attribute("axis", 0), x.rank)), x, chosen)


@lowers("ReverseSequence")
def _reverse_sequence(node: SourceNode) -> Tensor:
    axes = node.attribute("time_axis", 0), node.attribute("batch_axis", 1)
    return reverse_within(node, node[0], node[1], *axes)


def reverse_within(node: SourceNode, x: Tensor, lengths: Tensor, time: int, batch: int) -> Tensor:
    """Reverse the start of each sequence, as far as its length."""
    build = node.build
    steps = build.iota(x.shape[time], time, x.rank)
    ends = build.along(build.cast(lengths, "int64"), batch, x.rank)
    mirrored = build.sub(build.sub(ends, 1), steps)
    places = build.select(build.binary("less", steps, ends), mirrored, steps)
    return build.emit(ops.GatherElements(time), x, build.expand(places, x.shape))
