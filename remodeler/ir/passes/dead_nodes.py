"""Remove the nodes that neither an output nor a requirement depends on."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.graph import Graph

ACTION = "nodes removed"


def run(graph: Graph) -> int:
    tensors, symbols = set(graph.outputs), set[str]()
    kept, removed = [], 0
    for node in reversed(graph.nodes):
        is_read = not (tensors.isdisjoint(node.outputs) and symbols.isdisjoint(node.defines))
        if is_read or isinstance(node.op, ops.Require):
            removed += sum(map(run, node.op.subgraphs))
            tensors.update(node.reads())
            symbols |= node.symbols()
            kept.append(node)
        else:
            removed += 1
    graph.nodes = kept[::-1]
    return removed
