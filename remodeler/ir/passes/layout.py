"""Run images as NHWC, in which convolutions are fastest.

A region starts at a convolution or a pool, and grows through each op that treats all axes alike.
Every node that joins it is followed by a transpose back, which the next one looks through. So the
transposes that are still read in the end are those at the region's edges.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from remodeler.ir import ops
from remodeler.ir.builder import constant
from remodeler.ir.graph import Graph, Layout, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "nodes moved to NHWC"

_T = TypeVar("_T")
_INTO, _BACK = ops.Transpose((0, 2, 3, 1)), ops.Transpose((0, 3, 1, 2))


def run(graph: Graph) -> int:
    entered: dict[tuple[Sweep, Tensor], Tensor] = {}

    def enter(sweep: Sweep, x: Tensor) -> Tensor:
        if x.rank != 4:
            return x
        if inside := sweep.operands(x, _BACK):
            return inside[0]
        if (sweep, x) not in entered:
            if x.data is None:
                entered[sweep, x] = sweep.build.emit(_INTO, x)
            else:
                entered[sweep, x] = constant(x.data.transpose(_INTO.order), x.name)
            entered[sweep, x].layout = Layout.NHWC
        return entered[sweep, x]

    def move(sweep: Sweep, node: Node) -> Tensor | None:
        op = _channels_last(node.op) if _joins(sweep, node) else None
        if op is None:
            return None
        (old,) = node.outputs
        types = [ops.Type(old.dtype, _moved(old.shape))]
        (y,) = sweep.build.node(op, *(enter(sweep, x) for x in node.inputs), types=types).outputs
        back = sweep.build.emit(_BACK, y)
        y.name, y.layout, back.layout = old.name, Layout.NHWC, Layout.NCHW
        return back

    return rewrite(graph, move)


def _joins(sweep: Sweep, node: Node) -> bool:
    if [x.rank for x in node.outputs] != [4]:
        return False
    if isinstance(node.op, ops.Windowed):
        return not node.op.channels_last
    return any(sweep.operands(x, _BACK) for x in node.inputs)


def _moved(items: Sequence[_T]) -> tuple[_T, ...]:
    return tuple(items[axis] for axis in _INTO.order)


def _channels_last(op: ops.Op) -> ops.Op | None:
    match op:
        case ops.Windowed():
            return replace(op, channels_last=True)
        case ops.Unary() | ops.Binary() | ops.Activation() | ops.Select() | ops.Cast():
            return op
        case ops.Slice() | ops.Concat() | ops.CumSum() | ops.Softmax():
            return replace(op, axis=_BACK.order[op.axis])
        case ops.Reduce():
            return replace(op, axes=tuple(sorted(_BACK.order[axis] for axis in op.axes)))
        case ops.Pad():
            return replace(op, before=_moved(op.before), after=_moved(op.after))
        case ops.Resize():
            return replace(op, shape=_moved(op.shape), scales=_moved(op.scales))
    return None
