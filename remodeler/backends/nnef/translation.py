"""Translates a model of the IR to the statements of an NNEF graph."""

from __future__ import annotations

from collections import defaultdict
from math import inf
from typing import NamedTuple

from remodeler.backends.nnef.emitter import Emitter, op_name
from remodeler.backends.nnef.ops.sizes import guarded, needs_guard
from remodeler.backends.nnef.ops.users import UserOp
from remodeler.backends.nnef.registry import Inexpressible
from remodeler.backends.nnef.statements import generic_type, tract_type
from remodeler.contracts.contract import Contract
from remodeler.dims import name_of, symbols_of
from remodeler.ir import ops
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Graph, InvalidGraph, Model, Node, Tensor
from remodeler.ir.ops import Type
from remodeler.ir.ops.elementwise import COMPARISONS
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import listing

_ROUNDING = frozenset({"floor", "ceil", "round", *COMPARISONS})
_BY_ELEMENT = (ops.Unary, ops.Binary, ops.Cast, ops.Select, ops.Reshape, ops.Expand, ops.Concat)


class Translation(NamedTuple):
    build: Emitter
    inputs: list[Tensor]
    outputs: list[Tensor]  # each the result of a statement, and no two the same
    unchecked: list[ops.Require]


def translate(model: Model, streamed: str | None = None) -> Translation:
    """Raises `RemodelerError` with every node that tract cannot express.

    Nothing checks the size of the `streamed` symbol, since a stream has none.
    """
    graph, allowed = model.graph, Contract(model.contract).ranges
    ranges = {name: (sizes.least, sizes.greatest) for name, sizes in allowed.items()}
    build = Emitter(ranges | dict.fromkeys(graph.defines, (0, inf)))
    refusals: dict[str, list[str]] = defaultdict(list)
    values: dict[Tensor, Tensor] = {}

    def emitted(x: Tensor) -> Tensor:
        return values.get(x) or build.stored(x)

    for x in graph.inputs:
        try:
            values[x] = _external(build, x)
        except Inexpressible as error:
            refusals[f"input: {error}"].append(x.name)
    rounded = _rounded_later(graph)
    for node in graph.nodes:
        build.name = node.outputs[0].name if node.outputs else node.name
        build.is_rounded_later = not rounded.isdisjoint(node.outputs)
        try:
            results = _emit(build, node, list(map(emitted, node.inputs)))
            values.update(zip(node.outputs, results, strict=True))
        except (Inexpressible, InvalidGraph) as error:
            name = node.op.op_type if isinstance(node.op, UserOp) else op_name(node.op)
            refusals[f"{name}: {error}"].append(node.name)
    if refusals:
        lines = [f"{reason}; at {listing(nodes)}" for reason, nodes in refusals.items()]
        raise RemodelerError("\n  ".join(["tract cannot express all of it:", *lines]))
    inputs = [values[x] for x in graph.inputs]
    due = [each for each in build.requirements if needs_guard(each)]
    unchecked = [each for each in due if any(streamed in symbols_of(dim) for dim in each.dims())]
    checked = [each for each in due if each not in unchecked]
    outputs = guarded(build, list(map(emitted, graph.outputs)), checked)
    for slot, y in enumerate(outputs):
        if y.data is not None or y in (*inputs, *outputs[:slot]):
            outputs[slot] = build.call("copy", y)
    return Translation(build, inputs, outputs, unchecked)


def _external(build: Emitter, x: Tensor) -> Tensor:
    if x.dtype in ("float32", "int64", "bool"):  # what tract takes NNEF's three kinds for
        return build.call(f"external<{generic_type(x.dtype)}>", like=x, shape=list(x.shape))
    kind = tract_type(x.dtype)
    return build.call("tract_core_external", like=x, shape=list(x.shape), datum_type=kind)


def _emit(build: Emitter, node: Node, inputs: list[Tensor]) -> list[Tensor]:
    measured = build.sizes.measured
    if isinstance(node.op, ops.Measure):
        for name, sign in zip(node.defines, (1, -1), strict=False):
            measured[name] = build.binary("max", build.mul(inputs[0], sign), 0)
        return []
    # Until the node has run, the sizes that it defines are tract's to tell.
    types = [
        Type(y.dtype, tuple(None if name_of(dim) in node.defines else dim for dim in y.shape))
        for y in node.outputs
    ]
    results = build.node(node.op, *inputs, types=types).outputs
    for result, y in zip(results, node.outputs, strict=True):
        for found, due in zip(result.shape, y.shape, strict=True):
            if (symbol := name_of(due) or "") in node.defines:
                measured[symbol] = build.scalar(found)
    return [build.conform(a, b.shape) for a, b in zip(results, node.outputs, strict=True)]


def _rounded_later(graph: Graph) -> set[Tensor]:
    """The floats that go, element by element, into a rounding or a comparison."""
    found: set[Tensor] = set()
    for node in reversed(graph.nodes):
        truncates = isinstance(node.op, ops.Cast) and not is_float(node.op.dtype)
        passes_on = isinstance(node.op, _BY_ELEMENT) and node.outputs[0] in found
        if truncates or passes_on or op_name(node.op) in _ROUNDING:
            found.update(x for x in node.inputs if is_float(x.dtype))
    return found
