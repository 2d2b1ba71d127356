"""Drop the nodes that change nothing, and join those that undo or continue each other."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, either_order, number, rewrite

ACTION = "nodes simplified"


def run(graph: Graph) -> int:
    return rewrite(graph, _simplify)


def _simplify(sweep: Sweep, node: Node) -> Tensor | None:
    match node.op, node.inputs:
        case ops.Reshape(), [x] if earlier := sweep.made_by(x, ops.Reshape):
            return sweep.build.reshape(earlier[1][0], node.outputs[0].shape)
        case ops.Transpose(order), [x] if first := sweep.made_by(x, ops.Transpose):
            return sweep.build.transpose(first[1][0], [first[0].order[axis] for axis in order])
        case ((ops.Reshape() | ops.Expand() | ops.Slice(start=0, step=1)), [x]):
            return x if x.shape == node.outputs[0].shape else None
        case ops.Concat(axis), parts if any(part.shape[axis] == 0 for part in parts):
            filled = [part for part in parts if part.shape[axis] != 0]
            return sweep.build.concat(filled or parts[:1], axis)
        case ops.Binary(function), _:
            return _by_identity(sweep, node, function)
    return None


def _by_identity(sweep: Sweep, node: Node, function: str) -> Tensor | None:
    for x, other in either_order(node):
        value = number(other)
        if value is None or x.rank != node.outputs[0].rank:
            continue
        if function in ("mul", "div", "pow") and value == 1:
            return x
        # For floats, adding 0 would turn -0 into 0.
        if function in ("add", "sub") and value == 0 and not is_float(x.dtype):
            return x
        if function == "pow" and value == 2:
            return sweep.build.mul(x, x)
    return None
