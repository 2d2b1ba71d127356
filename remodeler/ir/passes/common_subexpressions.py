"""Compute once what several nodes compute alike."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from remodeler.ir import ops
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "repeats merged"
_COMPARED_BYTES = 1024  # larger constants are weights, and are told apart without being read


def run(graph: Graph) -> int:
    seen: dict[Hashable, Node] = {}

    def merge(sweep: Sweep, node: Node) -> Sequence[Tensor] | None:
        if isinstance(node.op, ops.Random):
            return None
        key = (sweep, node.op, *map(_identity, node.inputs))
        if key in seen and sweep.has(seen[key]):
            return seen[key].outputs
        seen[key] = node
        return None

    return rewrite(graph, merge)


def _identity(x: Tensor) -> Hashable:
    if x.data is None or x.data.nbytes > _COMPARED_BYTES:
        return x
    return x.dtype, x.shape, x.data.tobytes()
