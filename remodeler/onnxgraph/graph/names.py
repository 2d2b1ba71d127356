"""Makes fresh names for a graph and its subgraphs, and renames values in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.file.walk import all_graphs


class Names:
    """Hands out names that no value or node has, at any depth."""

    def __init__(self, graph: GraphProto, reserved: Iterable[str]) -> None:
        self.existing = {holder.name for each in all_graphs(graph) for holder in _named(each)}
        self._taken = set(reserved)
        for node in (node for each in all_graphs(graph) for node in each.node):
            self.existing.update(node.output)
            self._taken.add(node.name)
        self._taken |= self.existing

    def fresh(self, hint: str) -> str:
        name, serial = hint, 1
        while name in self._taken:
            serial += 1
            name = f"{hint}_{serial}"
        self._taken.add(name)
        return name


def rename(graph: GraphProto, new_names: Mapping[str, str]) -> None:
    """All at once, and at every depth, so that whatever a name referred to, it still does."""
    if not new_names:
        return
    for each in all_graphs(graph):
        for holder in _named(each):
            holder.name = new_names.get(holder.name, holder.name)
        for node in each.node:
            for names in (node.input, node.output):
                if not new_names.keys().isdisjoint(names):
                    names[:] = [new_names.get(name, name) for name in names]
        for note in each.quantization_annotation:
            note.tensor_name = new_names.get(note.tensor_name, note.tensor_name)
            for entry in note.quant_parameter_tensor_names:
                entry.value = new_names.get(entry.value, entry.value)


def _named(graph: GraphProto) -> Iterator[Any]:
    yield from (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    yield from (sparse.values for sparse in graph.sparse_initializer)
