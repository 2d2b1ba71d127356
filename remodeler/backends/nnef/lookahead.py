"""Finds the nodes that need a whole sequence. tract streams some of them, and wrongly."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from remodeler.backends.nnef.emitter import op_name
from remodeler.dims import symbols_of
from remodeler.ir import ops
from remodeler.ir.graph import Graph, Node
from remodeler.model.spelling import listing


def whole_sequence_nodes(graph: Graph, symbol: str) -> list[str]:
    """For each such op, its name and its nodes."""
    found = defaultdict(list)
    for node in graph.nodes:
        if any(symbol in symbols_of(node.inputs[0].shape[axis]) for axis in _mixed_axes(node)):
            found[op_name(node.op)].append(node.name)
    return [f"{name} at {listing(nodes)}" for name, nodes in found.items()]


def _mixed_axes(node: Node) -> Sequence[int]:
    """The axes of the first input along which a result may depend on any element."""
    match node.op:
        case ops.Softmax() | ops.TopK() as op:
            return [op.axis]
        case ops.Slice(axis=axis, step=step) if step < 0:
            return [axis]
        case ops.Reduce(axes=axes):
            return axes
        case ops.LayerNorm(axis=axis):
            return range(axis, node.inputs[0].rank)
        case ops.MatMul():
            return [-1]
    return []
