"""Ops that keep the elements and change their arrangement."""

from __future__ import annotations

from remodeler.dims import Dim, maximum
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.base import broadcast, volume


@lowers("Reshape", since=5)
def _reshape(node: SourceNode) -> Tensor:
    shape = node.resolved()
    return node.build.reshape(node[0], _run_time_shape(node) if shape is None else shape)


def _run_time_shape(node: SourceNode) -> list[Dim]:
    """Each entry may be a size, a 0 that copies the input's, or the -1 that takes the rest."""
    build, x, target = node.build, node[0], node[1]
    rank = len(node.elements(1))
    if not rank:
        return []
    if not node.attribute("allowzero", 0):
        copied = build.dims((*x.shape, *[0] * rank)[:rank])
        target = build.select(build.binary("equal", target, 0), copied, target)
    others = build.binary("max", build.unary("abs", build.reduce("prod", target, [0])), 1)
    rest = build.div(build.dims([volume(x.shape)]), others)
    target = build.select(build.binary("equal", target, -1), rest, target)
    return [
        build.measure(build.slice(target, 0, axis, 1)) if dim is None else dim
        for axis, dim in enumerate(node.inferred() or [None] * rank)
    ]


@lowers("Flatten")
def _flatten(node: SourceNode) -> Tensor:
    shape, axis = node[0].shape, node.attribute("axis", 1)
    return node.build.reshape(node[0], (volume(shape[:axis]), volume(shape[axis:])))


@lowers("Squeeze", limits="no axes, where a dynamic size may be 1")
def _squeeze(node: SourceNode) -> Tensor:
    if axes := node.numbers(1, "axes"):
        return node.build.squeeze(node[0], *map(node.axis, axes))
    shape = node.resolved()
    if shape is None:
        raise Unsupported("it has no axes, so the rank of its output depends on the sizes")
    return node.build.reshape(node[0], shape)


@lowers("Unsqueeze")
def _unsqueeze(node: SourceNode) -> Tensor:
    shape, axes = list(node[0].shape), node.numbers(1, "axes")
    for axis in sorted(node.axis(axis, node[0].rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return node.build.reshape(node[0], shape)


@lowers("Transpose")
def _transpose(node: SourceNode) -> Tensor:
    order = node.attribute("perm", range(node[0].rank)[::-1])
    return node.build.transpose(node[0], [node.axis(axis) for axis in order])


@lowers("Expand")
def _expand(node: SourceNode) -> Tensor:
    shape = node.resolved()
    if shape is None:
        target = node.dims(1)
        rank = max(node[0].rank, len(target))
        shape = broadcast((*[1] * (rank - len(s)), *s) for s in (node[0].shape, target))
    return node.build.expand(node[0], shape)


@lowers("Tile", since=6)
def _tile(node: SourceNode) -> Tensor:
    build, x = node.build, node[0]
    for axis, copies in enumerate(node.dims(1)):
        if copies != 1:
            front, size, back = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            x = build.expand(build.unsqueeze(x, axis), (*front, copies, size, *back))
            x = build.reshape(x, (*front, copies * size, *back))
    return x


@lowers("Concat", since=4)
def _concat(node: SourceNode) -> Tensor:
    return node.build.concat(node.tensors(), node.axis(node.attribute("axis")))


@lowers("Split", since=2)
def _split(node: SourceNode) -> list[Tensor]:
    axis, count = node.axis(node.attribute("axis", 0)), len(node.step.outputs)
    lengths = node.dims(1, "split")
    if not lengths:
        size = node[0].shape[axis]
        part = node.build.simplify((size + count - 1) // count)
        lengths = [*[part] * (count - 1), maximum(size - part * (count - 1), 0)]
        lengths = [(node.resolved(i) or {axis: n})[axis] for i, n in enumerate(lengths)]
    return split(node, axis, lengths)


def split(node: SourceNode, axis: int, lengths: list[Dim]) -> list[Tensor]:
    return [node.build.slice(node[0], axis, sum(lengths[:i]), n) for i, n in enumerate(lengths)]


@lowers("DepthToSpace")
def _depth_to_space(node: SourceNode) -> Tensor:
    build, block = node.build, node.attribute("blocksize")
    batch, channels, height, width = node[0].shape
    depth = channels // block**2
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks, order = (block, block, depth), (0, 3, 4, 1, 5, 2)
    else:
        blocks, order = (depth, block, block), (0, 1, 4, 2, 5, 3)
    x = build.transpose(build.reshape(node[0], (batch, *blocks, height, width)), order)
    return build.reshape(x, (batch, depth, height * block, width * block))


@lowers("SpaceToDepth")
def _space_to_depth(node: SourceNode) -> Tensor:
    build, block = node.build, node.attribute("blocksize")
    batch, channels, height, width = node[0].shape
    rows, columns = height // block, width // block
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    x = build.reshape(node[0], (batch, channels, rows, block, columns, block))
    return build.reshape(build.transpose(x, order), (batch, channels * block**2, rows, columns))
