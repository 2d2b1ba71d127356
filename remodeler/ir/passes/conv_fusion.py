"""Fold batch norms, biases and other constant scales and shifts into a convolution."""

from __future__ import annotations

from typing import cast

import numpy as np

from remodeler.ir import ops
from remodeler.ir.graph import Array, Graph, Node, Tensor
from remodeler.ir.passes.affine import as_affine, narrowed, wide
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "scales and shifts folded"
_Convolution = ops.Conv | ops.ConvTranspose


def run(graph: Graph) -> int:
    return rewrite(graph, _from_behind) + rewrite(graph, _from_the_front)


def _is_foldable(op: _Convolution, inputs: tuple[Tensor, ...]) -> bool:
    return not op.channels_last and all(x.data is not None for x in inputs[1:])


def _grouped(op: _Convolution, weights: Array) -> Array:
    return weights.reshape(op.groups, weights.shape[0] // op.groups, weights.shape[1], -1)


def _by_group(op: _Convolution, vector: Array, axis: int) -> Array:
    """Shaped to scale one axis of the grouped weights."""
    shape = [op.groups if vector.size > 1 else 1, 1, 1, 1]
    shape[axis] = -1
    return vector.reshape(shape)


def _from_behind(sweep: Sweep, node: Node) -> Tensor | None:
    affine = as_affine(node.op, node.inputs, 1)
    if affine is None:
        return None
    op, inputs = sweep.absorbable(affine.x, ops.Op) or (None, ())
    if not isinstance(op, _Convolution) or op.activation or not _is_foldable(op, inputs):
        return None
    x, weights, *bias = inputs
    scaled: Tensor | None = weights
    if affine.scales:
        scale = _by_group(op, affine.scale, 1 if isinstance(op, ops.Conv) else 2)
        old = wide(weights)
        scaled = narrowed((_grouped(op, old) * scale).reshape(old.shape), weights)
    shift = wide(bias[0]) if bias else np.zeros(cast(int, affine.x.shape[1]))
    shifted = narrowed(shift * affine.scale + affine.shift, weights, ".bias")
    return sweep.build.emit(op, x, scaled, shifted) if scaled and shifted else None


def _from_the_front(sweep: Sweep, node: Node) -> Tensor | None:
    op = node.op
    if not isinstance(op, ops.Conv) or not _is_foldable(op, node.inputs):
        return None
    x, weights, *bias = node.inputs
    scale, shift = np.ones(1), np.zeros(1)
    while (made := sweep.absorbable(x, ops.Binary)) and (affine := as_affine(*made, 1)):
        if affine.shift.any() and any((*op.before, *op.after)):  # the padding is not shifted
            break
        x, scale, shift = affine.x, scale * affine.scale, shift + scale * affine.shift
    if x is node.inputs[0]:
        return None
    old = wide(weights)
    grouped = _grouped(op, old)
    scaled = narrowed((grouped * _by_group(op, scale, 2)).reshape(old.shape), weights)
    offset = (grouped * _by_group(op, shift, 2)).sum((2, 3)).reshape(-1)
    shifted = narrowed(offset + (wide(bias[0]) if bias else 0), weights, ".bias")
    return sweep.build.emit(op, x, scaled, shifted) if scaled and shifted else None
