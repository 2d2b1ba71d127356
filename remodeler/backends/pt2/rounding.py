"""A saved program has `math.trunc` of a size, and none of Python's other ways to round."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node
from torch.fx.node import map_arg


def round_by_truncating(program: ExportedProgram) -> None:
    for module in program.graph_module.modules():
        if not isinstance(module, torch.fx.GraphModule):
            continue
        nodes = [node for node in module.graph.nodes if _is_rounding(node)]
        for node in nodes:
            with module.graph.inserting_before(node):
                whole = _rounded(module.graph, node)
            whole.meta = node.meta
            node.replace_all_uses_with(whole)
            module.graph.erase_node(node)
        if nodes:
            module.recompile()


def _is_rounding(node: Node) -> bool:
    return node.target in (math.floor, math.ceil, round) and node.args[1:] in ((), (None,))


def _rounded(graph: Graph, node: Node) -> Node:
    def call(op: Callable[..., Any], *args: Any) -> Node:
        made = graph.call_function(op, args)
        made.meta = node.meta | {"val": op(*map_arg(args, lambda each: each.meta["val"]))}
        return made

    whole = call(math.trunc, node.args[0])
    rest = call(operator.sub, node.args[0], call(torch.sym_float, whole))  # exact, and below 1
    if node.target is round:  # a tie goes to the even neighbour
        is_odd = call(operator.eq, call(operator.mod, whole, 2), 1)
        rises, falls = (
            call(
                operator.or_,
                call(passes, rest, half),
                call(operator.and_, call(operator.eq, rest, half), is_odd),
            )
            for passes, half in ((operator.gt, 0.5), (operator.lt, -0.5))
        )
        raised = call(torch.sym_ite, rises, call(operator.add, whole, 1), whole)
        return call(torch.sym_ite, falls, call(operator.sub, whole, 1), raised)
    passes, step = (operator.gt, 1) if node.target is math.ceil else (operator.lt, -1)
    return call(torch.sym_ite, call(passes, rest, 0.0), call(operator.add, whole, step), whole)
