"""Sequences of tensors, as exporters write `split`, `unbind` and `stack`."""

from __future__ import annotations

from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.lanes import beside
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand, Place
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import moved
from remodeler.onnxgraph.shapes.values import TensorList


@batch_rule("SplitToSequence")
def _split(node: BatchNode) -> Operand:
    axis = node.axis(0)
    seating = node.seat(beside(node.operand(0), [axis]))
    own = seating.lane.outputs[0]
    drops = not node.has(1) and not node.attribute("keepdims", 1)
    name = node.emit(seating.names, axis=seating.shifted(axis))[0]
    return Operand(name, (), seating.place(own - (drops and axis < own)), is_list=True)


@batch_rule("SequenceAt")
def _item(node: BatchNode) -> Operand:
    node.require_shared(1)
    return Operand(node.emit(node.names())[0], node.result_shape(), node.operand(0).place)


@batch_rule("SequenceLength")
def _length(node: BatchNode) -> Operand:
    return Operand(node.emit(node.names())[0], ())


@batch_rule("SequenceConstruct")
def _construct(node: BatchNode) -> Operand:
    names = [moved(node.build, each, FRONT).name for each in node.operands() if each]
    return Operand(node.emit(names)[0], (), FRONT, is_list=True)


@batch_rule("SequenceInsert")
def _insert(node: BatchNode) -> Operand:
    node.require_shared(2)
    names, before = node.names(), node.scope.shapes[node.step.inputs[0]]
    is_empty = isinstance(before, TensorList) and before.length == 0
    if node.operand(0).place != FRONT and not is_empty:
        raise NoRule("the tensors of its sequence have their rows elsewhere")
    names[1] = moved(node.build, node.operand(1), FRONT).name
    return Operand(node.emit(names)[0], (), FRONT, is_list=True)


@batch_rule("ConcatFromSequence")
def _concat(node: BatchNode) -> Operand:
    items, shape = node.operand(0), node.result_shape()
    place, axis = items.place, node.axis(0, len(shape))
    assert place
    if node.attribute("new_axis", 0) and axis < place.axis + (not place.added):
        place = Place(place.axis + 1, place.outer, place.added)
    elif axis == place.axis and not place.added:
        raise NoRule("it joins its tensors along the axis of the rows")
    return Operand(node.emit([items.name], axis=place.shifted(axis))[0], shape, place)
