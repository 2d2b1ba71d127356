"""Let a convolution or a matrix product apply the activation that follows it."""

from __future__ import annotations

from dataclasses import replace

from remodeler.ir import ops
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "activations fused"


def run(graph: Graph) -> int:
    return rewrite(graph, _fuse)


def _fuse(sweep: Sweep, node: Node) -> Tensor | None:
    if not isinstance(node.op, ops.Activation):
        return None
    op, inputs = sweep.absorbable(node.inputs[0], ops.Op) or (None, ())
    if isinstance(op, ops.Conv | ops.ConvTranspose | ops.MatMul) and op.activation is None:
        return sweep.build.emit(replace(op, activation=node.op), *inputs)
    return None
