"""Finds the inputs whose values, and not only their sizes, decide a shape."""

from __future__ import annotations

from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.onnxgraph.shapes.tags import OPERANDS

_MORE_OPERANDS = {"Range": (0, 1, 2), "TopK": (1,), "OneHot": (1,), "Resize": (2, 3)}
# What they give depends on no value, or is measured anew from the result.
_MEASURING = frozenset({"Shape", "Size", "NonZero", "NonMaxSuppression"})


def shape_deciding_inputs(graph: GraphProto) -> list[str]:
    deciding = _deciding(ordered_nodes(graph.node), set())
    return [info.name for info in graph.input if info.name in deciding]


def _deciding(steps: list[OnnxNode], found: set[str]) -> set[str]:
    for step in reversed(steps):
        is_needed = not found.isdisjoint(step.outputs)
        for body in step.bodies.values():
            found.update(info.name for info in body.graph.output if is_needed)
            _deciding(body.steps, found)
        operands = {*OPERANDS.get(step.op_type, ()), *_MORE_OPERANDS.get(step.op_type, ())}
        passes_on = is_needed and step.op_type not in _MEASURING
        found.update(n for i, n in enumerate(step.inputs) if n and (passes_on or i in operands))
    return found
