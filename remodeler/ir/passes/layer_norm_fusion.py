"""Turn the arithmetic that spells a layer norm, with its scale and bias, into one node."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, either_order, number, rewrite

ACTION = "layer norms, scales and biases fused"


def run(graph: Graph) -> int:
    return rewrite(graph, _normalise) + rewrite(graph, _absorb_affine)


def _normalise(sweep: Sweep, node: Node) -> Tensor | None:
    for centred, other in either_order(node):
        deviation: Tensor | None = other if node.op == ops.Binary("div") else None
        if node.op == ops.Binary("mul") and (parts := sweep.operands(other, ops.Binary("div"))):
            deviation = parts[1] if number(parts[0]) == 1 else None
        difference = sweep.operands(centred, ops.Binary("sub"))
        if deviation is None or not difference or not is_float(centred.dtype):
            continue
        x, mean = difference
        made = sweep.made_by(mean, ops.Reduce)
        if made is None or made[1] != (x,) or x.rank != node.outputs[0].rank:
            continue
        axis = x.rank - len(made[0].axes)
        averaging = ops.Reduce("mean", tuple(range(axis, x.rank)))
        epsilon = _epsilon(sweep, deviation, centred, averaging)
        if made[0] == averaging and epsilon is not None:
            return sweep.build.emit(ops.LayerNorm(axis, epsilon), x)
    return None


def _epsilon(sweep: Sweep, deviation: Tensor, centred: Tensor, mean: ops.Op) -> float | None:
    """The number in `deviation = sqrt(mean(centred * centred) + epsilon)`."""
    for total in sweep.operands(deviation, ops.Unary("sqrt")):
        terms = sweep.operands(total, ops.Binary("add"))
        for variance, epsilon in zip(terms, terms[::-1], strict=True):
            for square in sweep.operands(variance, mean):
                power = sweep.operands(square, ops.Binary("pow"))
                is_squared = power[:1] == (centred,) and number(power[1]) == 2
                if is_squared or sweep.operands(square, ops.Binary("mul")) == (centred, centred):
                    return number(epsilon)
    return None


def _absorb_affine(sweep: Sweep, node: Node) -> Tensor | None:
    build = sweep.build
    for y, other in either_order(node):
        made = sweep.absorbable(y, ops.LayerNorm)
        if made is None or other.data is None:
            continue
        op, (x, *affine) = made
        shape = x.shape[op.axis :]
        if other.shape != (1,) * op.axis + shape:
            continue
        vector = build.reshape(other, shape)
        if node.op == ops.Binary("mul") and not affine:
            return build.emit(op, x, vector)
        if node.op == ops.Binary("add") and len(affine) < 2:
            ones = build.reshape(literal([1] * other.data.size, x.dtype), shape)
            return build.emit(op, x, *(affine or [ones]), vector)
    return None
