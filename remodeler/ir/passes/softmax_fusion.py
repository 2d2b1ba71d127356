"""Turn the arithmetic that spells a softmax, or its logarithm, into one node."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "softmaxes fused"


def run(graph: Graph) -> int:
    return rewrite(graph, _fuse)


def _fuse(sweep: Sweep, node: Node) -> Tensor | None:
    """`exp(d) / sum(exp(d))` or `d - log(sum(exp(d)))`, where `d` is `x - max(x)`."""
    is_log = node.op == ops.Binary("sub")
    if not (is_log or node.op == ops.Binary("div")):
        return None
    first, second = node.inputs
    for total in sweep.operands(second, ops.Unary("log")) if is_log else [second]:
        summing, terms = sweep.made_by(total, ops.Reduce) or (None, ())
        if summing is None or summing.function != "sum" or len(summing.axes) != 1:
            return None
        for shifted in sweep.operands(terms[0], ops.Unary("exp")):
            parts = sweep.operands(shifted, ops.Binary("sub"))
            peak = ops.Reduce("max", summing.axes)
            is_stable = parts and sweep.operands(parts[1], peak) == parts[:1]
            if is_stable and first is (shifted if is_log else terms[0]):
                return sweep.build.emit(ops.Softmax(summing.axes[0], is_log), parts[0])
    return None
