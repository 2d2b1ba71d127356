"""Join the matrix products that share an input, as those of queries, keys and values do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from remodeler.ir import ops
from remodeler.ir.builder import constant
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, rewrite

ACTION = "projections joined"
_LARGEST = 2**20  # elements of one matrix; past it, the cost of a call no longer shows


def run(graph: Graph) -> int:
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    for each in graph.walk():
        for node in filter(_is_projection, each.nodes):
            groups[each, node.op, node.inputs[0]].append(node)
    siblings = {node: group for group in groups.values() if len(group) > 1 for node in group}
    joined: dict[Node, Tensor] = {}

    def join(sweep: Sweep, node: Node) -> Tensor | None:
        if node not in siblings:
            return None
        group = siblings[node]
        if node is group[0]:
            joined[node] = sweep.build.emit(node.op, node.inputs[0], *_joined_constants(group))
        widths = [member.outputs[0].shape[-1] for member in group]
        whole, place = joined[group[0]], group.index(node)
        return sweep.build.slice(whole, whole.rank - 1, sum(widths[:place]), widths[place])

    return rewrite(graph, join)


def _is_projection(node: Node) -> bool:
    if not isinstance(node.op, ops.MatMul) or node.op.activation or node.inputs[1].rank != 2:
        return False
    return node.inputs[0].data is None and all(
        x.data is not None and 0 < x.data.size <= _LARGEST for x in node.inputs[1:]
    )


def _joined_constants(group: list[Node]) -> list[Tensor]:
    axis, name = 0 if group[0].op == ops.MatMul(transpose_b=True) else 1, group[0].inputs[1].name
    matrices, biases = [], []
    for node in group:
        matrix, *bias = (x.data for x in node.inputs[1:] if x.data is not None)
        matrices.append(matrix)
        biases.append(bias[0] if bias else np.zeros(matrix.shape[axis], matrix.dtype))
    constants = [constant(np.concatenate(matrices, axis), name)]
    if any(len(node.inputs) > 2 for node in group):
        constants.append(constant(np.concatenate(biases), f"{name}.bias"))
    return constants
