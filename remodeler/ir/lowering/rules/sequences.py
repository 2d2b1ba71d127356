"""Sequences. They are taken apart here, and the IR never sees one."""

from __future__ import annotations

from remodeler.dims import maximum, minimum
from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.rules.reshaping import split
from remodeler.ir.lowering.scope import Parts, Value
from remodeler.ir.lowering.source import SourceNode

_CONSTANT_PLACE = "a position or a number of items that is not a constant"


def _items(node: SourceNode) -> list[Tensor]:
    value = node.value(0)
    if isinstance(value, Tensor):
        raise Unsupported("its first input is no sequence")
    if isinstance(value, Parts):
        raise Unsupported("the number of items depends on the sizes")
    return list(value)


@lowers("SequenceConstruct", "SequenceEmpty")
def _construct(node: SourceNode) -> list[Value]:
    return [node.tensors()]


@lowers("SequenceLength")
def _length(node: SourceNode) -> Tensor:
    value = node.value(0)
    return node.build.scalar(value.count if isinstance(value, Parts) else len(_items(node)))


@lowers("SequenceAt", limits="a position that is not a constant, unless a dynamic axis was split")
def _at(node: SourceNode) -> Tensor:
    parts, build = node.value(0), node.build
    if not isinstance(parts, Parts):
        return _items(node)[int(node.numbers(1)[0])]
    (place,) = node.dims(1, signed=True)
    build.node(ops.Require(parts.count, "reach", maximum(place + 1, -place)))
    if isinstance(place, int):
        start = (place if place >= 0 else parts.count + place) * parts.size
    else:
        start = place % parts.count * parts.size
    if not parts.keeps_axis:
        return build.pick(parts.whole, parts.axis, start)
    rest = parts.whole.shape[parts.axis] - start
    return build.slice(parts.whole, parts.axis, start, minimum(parts.size, rest))


@lowers("SequenceInsert", limits=_CONSTANT_PLACE)
def _insert(node: SourceNode) -> list[Value]:
    items = _items(node)
    items.insert(node.numbers(2)[0] if node.has(2) else len(items), node[1])
    return [items]


@lowers("SequenceErase", limits=_CONSTANT_PLACE)
def _erase(node: SourceNode) -> list[Value]:
    items = _items(node)
    del items[node.numbers(1)[0] if node.has(1) else -1]
    return [items]


@lowers("SplitToSequence", limits="one size for all parts that is not a constant")
def _split_to_sequence(node: SourceNode) -> list[Value]:
    axis = node.axis(node.attribute("axis", 0))
    if node.has(1) and node[1].rank:
        return [split(node, axis, node.dims(1))]
    size, part = node[0].shape[axis], node.numbers(1)[0] if node.has(1) else 1
    keeps_axis = bool(node.has(1) or node.attribute("keepdims", 1))
    if not isinstance(size, int):
        return [Parts(node[0], axis, part, keeps_axis)]
    parts = split(node, axis, [min(part, size - start) for start in range(0, size, part)])
    return [parts if keeps_axis else [node.build.squeeze(x, axis) for x in parts]]


@lowers("ConcatFromSequence", limits="a number of items that is not a constant")
def _concat_from_sequence(node: SourceNode) -> Tensor:
    items, stacks = _items(node), node.attribute("new_axis", 0)
    axis = node.axis(node.attribute("axis"), items[0].rank + stacks)
    return node.build.concat([node.build.unsqueeze(x, axis) if stacks else x for x in items], axis)
