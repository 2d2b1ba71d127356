"""An exported program in the operators that coremltools knows."""

from __future__ import annotations

import operator
from typing import Any

import torch
from coremltools.converters.mil.frontend.torch import is_torch_fx_node_supported
from torch.export import ExportedProgram, default_decompositions


def convertible(program: ExportedProgram) -> ExportedProgram:
    """Only what it lacks is decomposed: whole operators convert to faster code."""
    program, known = program.run_decompositions({}), dict(default_decompositions())
    known[torch.ops.aten.alias.default] = torch.clone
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


def _keep_quotients_whole(graph: torch.fx.Graph) -> None:
    """coremltools makes a float of `size // n`, and then refuses it as a size."""
    for quotient in graph.find_nodes(op="call_function", target=operator.floordiv):
        readers = list(quotient.users)
        with graph.inserting_after(quotient):
            whole = graph.call_function(int, (quotient,))
        whole.meta = dict(quotient.meta)
        for reader in readers:
            reader.replace_input_with(quotient, whole)


def _is_supported(node: Any) -> bool:
    try:
        return bool(is_torch_fx_node_supported(node))
    except AssertionError:  # it takes `__and__` for an operator that works in place
        return False
