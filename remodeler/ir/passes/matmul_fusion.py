"""Give a matrix product the bias that is added to it, and the transpose of its second operand."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from remodeler.ir import ops
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.passes.affine import as_affine, narrowed, wide
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "biases and transposes fused"


def run(graph: Graph) -> int:
    return rewrite(graph, _take_transpose) + rewrite(graph, _take_bias)


def _take_transpose(sweep: Sweep, node: Node) -> Tensor | None:
    if not isinstance(node.op, ops.MatMul):
        return None
    a, b, *bias = node.inputs
    swap = ops.Transpose((*range(b.rank - 2), b.rank - 1, b.rank - 2))
    for plain in sweep.operands(b, swap):
        op = replace(node.op, transpose_b=not node.op.transpose_b)
        return sweep.build.emit(op, a, plain, *bias)
    return None


def _take_bias(sweep: Sweep, node: Node) -> Tensor | None:
    affine = as_affine(node.op, node.inputs, -1)
    made = affine and sweep.absorbable(affine.x, ops.MatMul)
    if affine is None or not made or affine.scales or made[0].activation:
        return None
    op, (a, b, *bias) = made
    width = affine.x.shape[-1]
    if b.rank != 2 or not isinstance(width, int) or any(x.data is None for x in bias):
        return None
    total = narrowed((wide(bias[0]) if bias else np.zeros(width)) + affine.shift, b, ".bias")
    return total and sweep.build.emit(op, a, b, total)
