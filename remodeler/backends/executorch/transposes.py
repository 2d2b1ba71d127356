"""Takes out each pair of transpositions that cancel, in the graphs that XNNPACK gets.

The lowering puts one before the first convolution, also where a frame was channels-last already.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from executorch.backends.xnnpack import xnnpack_preprocess
from executorch.backends.xnnpack.serialization.xnnpack_graph_schema import XNNStaticTranspose

from remodeler.patches import patched


def without_round_trips() -> AbstractContextManager[None]:
    serialize = xnnpack_preprocess.serialize_xnnpack_binary

    def serialize_less(graph: Any, *rest: Any) -> Any:
        _cancel(graph)
        return serialize(graph, *rest)

    return patched(xnnpack_preprocess, "serialize_xnnpack_binary", serialize_less)


def _cancel(graph: Any) -> None:
    ops = [node.xnode_union for node in graph.xnodes]
    transposes = [op for op in ops if isinstance(op, XNNStaticTranspose)]
    for second in transposes:
        first = next((op for op in transposes if op.output_id == second.input_id), None)
        if first is None or [first.perm[axis] for axis in second.perm] != sorted(second.perm):
            continue
        start, end = first.input_id, second.output_id
        if end not in graph.output_ids:
            _rename(_ids(ops, is_read=True), end, start)
        elif start not in graph.output_ids and start in _named(_ids(ops, is_read=False)):
            ops = [op for op in ops if op is not second]
            _rename([*_ids(ops, is_read=True), *_ids(ops, is_read=False)], start, end)
    for each in reversed(transposes):
        if each.output_id not in (*graph.output_ids, *_named(_ids(ops, is_read=True))):
            ops = [op for op in ops if op is not each]
    kept = set(map(id, ops))
    graph.xnodes = [node for node in graph.xnodes if id(node.xnode_union) in kept]


def _ids(ops: list[Any], *, is_read: bool) -> list[tuple[Any, str]]:
    """The fields that name the tensors which the ops read, or else those which they write."""
    return [
        (op, field)
        for op in ops
        for field in vars(op)
        if field.endswith("_id") and field.startswith("output") != is_read
    ]


def _named(fields: list[tuple[Any, str]]) -> set[int]:
    return {getattr(op, field) for op, field in fields}


def _rename(fields: list[tuple[Any, str]], old: int, new: int) -> None:
    for op, field in fields:
        if getattr(op, field) == old:
            setattr(op, field, new)
