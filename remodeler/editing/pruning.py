"""What depends on what in a graph, and removing all that its outputs do not need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from remodeler.onnxfile.protos import GraphProto
from remodeler.onnxfile.walk import initializer_names, subgraphs
from remodeler.shapes.steps import Step, ordered_steps


def needed_for(steps: Sequence[Step], names: Iterable[str]) -> set[str]:
    """The names, and all that they are computed from."""
    needed = set(names)
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(filter(None, step.reads))
    return needed


def made_from(steps: Sequence[Step], names: Iterable[str], but_by: Collection[str]) -> set[str]:
    """The names, and all that is computed from them, other than by these ops."""
    reached = set(filter(None, names))
    for step in steps:
        if not reached.isdisjoint(step.reads) and step.op_type not in but_by:
            reached.update(filter(None, step.outputs))
    return reached


def prune(graph: GraphProto) -> set[str]:
    """At every depth. The result is the names that are still read or made in this graph."""
    for node in graph.node:
        for _, subgraph in subgraphs(node):
            prune(subgraph)
    needed = {info.name for info in graph.output}
    live = []
    for step in reversed(ordered_steps(graph.node)):
        if not needed.isdisjoint(step.outputs):
            needed.update(filter(None, (*step.reads, *step.outputs)))
            live.append(step.proto)
    graph.ClearField("node")
    graph.node.extend(reversed(live))
    unread = set(initializer_names(graph)) - needed
    remove(graph.initializer, lambda tensor: tensor.name in unread)
    remove(graph.sparse_initializer, lambda sparse: sparse.values.name in unread)
    remove(graph.input, lambda info: info.name in unread)
    remove(graph.value_info, lambda info: info.name not in needed)
    remove(graph.quantization_annotation, lambda note: note.tensor_name not in needed)
    return needed


def remove(items: Any, is_gone: Callable[[Any], bool]) -> None:
    for position in reversed(range(len(items))):
        if is_gone(items[position]):
            del items[position]
