"""Decomposes an exported program into the operators that coremltools knows."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from coremltools.converters.mil.frontend.torch import is_torch_fx_node_supported
from torch.export import ExportedProgram, default_decompositions


def convertible(program: ExportedProgram) -> ExportedProgram:
    """Only what it lacks is decomposed: whole operators convert to faster code."""
    program, known = program.run_decompositions({}), dict(default_decompositions())
    known[torch.ops.aten.alias.default] = torch.clone
    known[torch.ops.aten.gelu.default] = _gelu
    table: dict[Any, Any] = {}
    while lacking := {
        node.target: known[node.target]
        for node in program.graph.nodes
        if node.op == "call_function"
        and node.target in known
        and node.target not in table
        and not _is_supported(node)
    }:
        table |= lacking
        program = program.run_decompositions(dict(table))
    _keep_quotients_whole(program.graph)
    program.graph_module.recompile()
    return program


def _gelu(x: torch.Tensor, approximate: str = "none") -> Any:
    if approximate == "none":
        return NotImplemented
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x.pow(3.0))).tanh())


def _keep_quotients_whole(graph: torch.fx.Graph) -> None:
    """coremltools makes a float of `a // b`, which is no size and counts only to 2**24."""
    aten = torch.ops.aten
    for quotient in list(graph.nodes):
        readers = list(quotient.users)
        with graph.inserting_after(quotient):
            if quotient.target is operator.floordiv:
                whole = graph.call_function(int, (quotient,))
            elif quotient.target is aten.floor_divide.default:
                dtype = quotient.meta["val"].dtype
                whole = graph.call_function(aten._to_copy.default, (quotient,), {"dtype": dtype})
            else:
                continue
        whole.meta = dict(quotient.meta)
        for reader in readers:
            reader.replace_input_with(quotient, whole)


def _is_supported(node: Any) -> bool:
    if node.kwargs.get("approximate") == "tanh":  # of GELU, which it would compute without that
        return False
    try:
        return bool(is_torch_fx_node_supported(node))
    except AssertionError:  # it takes `__and__` for an operator that works in place
        return False
