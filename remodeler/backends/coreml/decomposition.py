"""An exported program in the operators that coremltools knows."""

from __future__ import annotations

from typing import Any

from coremltools.converters.mil.frontend.torch import is_torch_fx_node_supported
from torch.export import ExportedProgram, default_decompositions


def convertible(program: ExportedProgram) -> ExportedProgram:
    """Only what it lacks is decomposed: whole operators convert to faster code."""
    program, known = program.run_decompositions({}), default_decompositions()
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
    return program


def _is_supported(node: Any) -> bool:
    try:
        return bool(is_torch_fx_node_supported(node))
    except AssertionError:  # it takes `__and__` for an operator that works in place
        return False
