"""Before a round, names of their own for all values. After it, nothing that is not needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from remodeler.appliers.onnx.naming import Names, rename
from remodeler.onnxfile.protos import GraphProto
from remodeler.onnxfile.walk import all_graphs, initializer_names, subgraphs


def separate_names(main: GraphProto) -> None:
    """Two subgraphs may use one name, until one of them is moved out."""
    graphs = list(all_graphs(main))
    if len(graphs) == 1:
        return
    names, values, nodes = Names(main, ()), set[str](), set[str]()
    for graph in graphs:
        rename(graph, {name: names.fresh(name) for name in sorted(_defined(graph) & values)})
        values |= _defined(graph)
        for node in graph.node:
            if node.name in nodes:
                node.name = names.fresh(node.name)
            nodes.update(filter(None, [node.name]))


def prune(graph: GraphProto) -> set[str]:
    """Gives every name that the graph reads. Its nodes must be in running order."""
    needed, live = {info.name for info in graph.output}, []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            live.append(node)
            needed.update(filter(None, node.input))
            for _, inner in subgraphs(node):
                needed |= prune(inner)
    if len(live) < len(graph.node):
        _replace(graph, "node", live[::-1])
    needed.update(info.name for info in graph.input)
    for note in graph.quantization_annotation:
        if note.tensor_name in needed:
            needed.update(entry.value for entry in note.quant_parameter_tensor_names)
    _keep(graph, "initializer", lambda tensor: tensor.name in needed)
    _keep(graph, "sparse_initializer", lambda sparse: sparse.values.name in needed)
    _keep(graph, "quantization_annotation", lambda note: note.tensor_name in needed)
    _drop_last_copies(graph)
    made = {name for node in graph.node for name in node.output}
    made.difference_update(info.name for info in graph.output)
    _keep(graph, "value_info", lambda info: info.name in made)
    return needed


def _drop_last_copies(graph: GraphProto) -> None:
    """A node can make an output itself, in place of an Identity after it."""
    outputs = {info.name for info in graph.output}
    free = {name for node in graph.node for name in node.output} - outputs
    renamed: dict[str, str] = {}

    def stays(node: Any) -> bool:
        is_copy = node.op_type == "Identity" and not node.domain and node.output[0] in outputs
        if is_copy and node.input[0] in free and node.input[0] not in renamed:
            renamed[node.input[0]] = node.output[0]
            return False
        return True

    _keep(graph, "node", stays)
    rename(graph, renamed)


def _defined(graph: GraphProto) -> set[str]:
    made = {name for node in graph.node for name in node.output if name}
    return made.union(initializer_names(graph), (info.name for info in graph.input))


def _keep(graph: GraphProto, field: str, stays: Callable[[Any], bool]) -> None:
    items = getattr(graph, field)
    if len(kept := list(filter(stays, items))) < len(items):
        _replace(graph, field, kept)


def _replace(graph: GraphProto, field: Any, items: list[Any]) -> None:
    graph.ClearField(field)
    getattr(graph, field).extend(items)
