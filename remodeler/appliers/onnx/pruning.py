"""Removing what only dropped outputs needed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from remodeler.onnxfile.protos import ModelProto
from remodeler.onnxfile.walk import initializer_names
from remodeler.shapes.steps import Step, ordered_steps


def keep_outputs(model: ModelProto, kept: Collection[str]) -> None:
    """What no output ever needed is the author's, and stays. The nodes end up in running order."""
    graph = model.graph
    steps = ordered_steps(graph.node)
    outputs = [info.name for info in graph.output]
    used = _needed(steps, outputs)
    needed = _needed(steps, kept)
    made = {name for step in steps for name in step.outputs}
    dropped = {name for name in used - needed if name in made}
    live = []
    for step in steps:
        is_needed = not needed.isdisjoint(step.outputs)
        if is_needed or (used.isdisjoint(step.outputs) and dropped.isdisjoint(step.reads)):
            live.append(step)
            dropped.difference_update(step.outputs)
        else:
            dropped.update(filter(None, step.outputs))
    read = {name for step in live for name in step.reads}.union(kept)
    weights = (used - read).intersection(initializer_names(graph))
    if [step.index for step in live] != list(range(len(steps))):
        nodes = [step.proto for step in live]
        graph.ClearField("node")
        graph.node.extend(nodes)
    _remove(graph.initializer, lambda tensor: tensor.name in weights)
    _remove(graph.sparse_initializer, lambda sparse: sparse.values.name in weights)
    _remove(graph.input, lambda info: info.name in weights)
    _remove(graph.quantization_annotation, lambda note: note.tensor_name in dropped | weights)


def _needed(steps: Sequence[Step], outputs: Iterable[str]) -> set[str]:
    needed = set(outputs)
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(filter(None, step.reads))
    return needed


def _remove(items: Any, is_gone: Callable[[Any], bool]) -> None:
    for position in reversed(range(len(items))):
        if is_gone(items[position]):
            del items[position]
