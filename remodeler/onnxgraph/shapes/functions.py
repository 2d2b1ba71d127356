"""Limits the work of expanding a model's functions, before any of it is done."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TypeAlias

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.protos import FunctionProto, GraphProto, NodeProto
from remodeler.onnxgraph.file.walk import subgraphs
from remodeler.onnxgraph.graph.ops import canonical_domain

FunctionKey: TypeAlias = tuple[str, str, str]  # the domain, the name and the overload

MAX_CALL_DEPTH = 32
MAX_CALLED_NODES = 500_000


def require_modest_calls(graph: GraphProto, functions: Mapping[FunctionKey, FunctionProto]) -> None:
    """Each call is inferred anew, so functions that call the next one twice double the work."""

    @cache
    def called_nodes(key: FunctionKey, depth: int) -> int:
        if key not in functions or depth >= MAX_CALL_DEPTH:
            return 0
        return sum(1 + called_nodes(inner, depth + 1) for inner in _keys(functions[key].node))

    if functions and sum(called_nodes(key, 0) for key in _keys(graph.node)) > MAX_CALLED_NODES:
        raise RemodelerError(
            f"the model's function calls expand past the limit of {MAX_CALLED_NODES:,} nodes"
        )


def _keys(nodes: Iterable[NodeProto]) -> Iterator[FunctionKey]:
    for node in nodes:
        yield canonical_domain(node.domain), node.op_type, node.overload
        for _, subgraph in subgraphs(node):
            yield from _keys(subgraph.node)
