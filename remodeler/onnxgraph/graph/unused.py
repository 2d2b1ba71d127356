"""Finds what depends on what in a graph, and removes all that its outputs do not need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.file.walk import initializer_names
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes


def needed_for(steps: Sequence[OnnxNode], names: Iterable[str]) -> set[str]:
    """The names, and all that they are computed from."""
    needed = set(names)
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(filter(None, step.reads))
    return needed


def made_from(steps: Sequence[OnnxNode], names: Iterable[str], but_by: Collection[str]) -> set[str]:
    """The names, and all that is computed from them, other than by these ops."""
    reached = set(filter(None, names))
    for step in steps:
        if not reached.isdisjoint(step.reads) and step.op_type not in but_by:
            reached.update(filter(None, step.outputs))
    return reached


def remove_unused(graph: GraphProto, also: Iterable[str] = ()) -> set[str]:
    """All that neither its outputs nor `also` need, at every depth. Gives the names that they do.

    The nodes end up in running order. A weight that is an input too goes from the inputs.
    """
    needed, live = {*also, *(info.name for info in graph.output)}, []
    for node in reversed(ordered_nodes(graph.node)):
        if not needed.isdisjoint(node.outputs):
            live.append(node)
            needed.update(filter(None, (*node.inputs, *node.outputs)))
            for body in node.bodies.values():
                needed |= remove_unused(body.graph, (info.name for info in body.graph.input))
    if [node.index for node in reversed(live)] != list(range(len(graph.node))):
        graph.ClearField("node")
        graph.node.extend(node.proto for node in reversed(live))
    remove(graph.quantization_annotation, lambda note: note.tensor_name not in needed)
    for note in graph.quantization_annotation:
        needed.update(entry.value for entry in note.quant_parameter_tensor_names)
    unread = set(initializer_names(graph)) - needed
    remove(graph.initializer, lambda tensor: tensor.name in unread)
    remove(graph.sparse_initializer, lambda sparse: sparse.values.name in unread)
    remove(graph.input, lambda info: info.name in unread)
    remove(graph.value_info, lambda info: info.name not in needed)
    return needed


def keep_outputs(graph: GraphProto, kept: Collection[str]) -> None:
    """Drops the other outputs, and what only they needed. What none needed is the author's."""
    nodes = ordered_nodes(graph.node)
    used = needed_for(nodes, (info.name for info in graph.output))
    needed, made = needed_for(nodes, kept), {name for node in nodes for name in node.outputs}
    dropped = made_from(nodes, (used - needed) & made, ())
    idle = (name for node in nodes if used.isdisjoint(node.outputs) for name in node.outputs)
    authors = {*idle, *initializer_names(graph)} - used - dropped
    remove(graph.output, lambda info: info.name not in kept)
    remove_unused(graph, authors)


def remove(items: Any, is_gone: Callable[[Any], bool]) -> None:
    for position in reversed(range(len(items))):
        if is_gone(items[position]):
            del items[position]
