"""Gives every value a unique name before a round, and removes what is unused after it."""

from __future__ import annotations

from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.file.walk import all_graphs, initializer_names
from remodeler.onnxgraph.graph.names import Names, rename
from remodeler.onnxgraph.graph.unused import remove, remove_unused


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


def clean_up(main: GraphProto) -> None:
    remove_unused(main, (info.name for info in main.input))
    for graph in all_graphs(main):
        _drop_last_copies(graph)


def _drop_last_copies(graph: GraphProto) -> None:
    """A node can make an output itself, in place of an Identity after it."""
    outputs = {info.name for info in graph.output}
    free = {name for node in graph.node for name in node.output} - outputs
    renamed: dict[str, str] = {}

    for node in graph.node:
        is_copy = node.op_type == "Identity" and not node.domain and node.output[0] in outputs
        if is_copy and node.input[0] in free:
            renamed.setdefault(node.input[0], node.output[0])
    copies = set(renamed.values())
    remove(graph.node, lambda node: not copies.isdisjoint(node.output))
    rename(graph, renamed)
    made = {name for node in graph.node for name in node.output} - outputs
    remove(graph.value_info, lambda info: info.name not in made)


def _defined(graph: GraphProto) -> set[str]:
    made = {name for node in graph.node for name in node.output if name}
    return made.union(initializer_names(graph), (info.name for info in graph.input))
