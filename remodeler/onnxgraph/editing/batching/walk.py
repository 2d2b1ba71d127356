"""Walks one graph: each node is copied, given to its rule, or left for a loop over rows."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy

import numpy as np

from remodeler.onnxgraph.editing.batching.errors import CombinesRows, NeedsGroups, NoRule
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import Operand
from remodeler.onnxgraph.editing.batching.registry import find_rule
from remodeler.onnxgraph.editing.batching.scope import BatchScope
from remodeler.onnxgraph.file.dtypes import BOOL, INT32, INT64
from remodeler.onnxgraph.file.walk import subgraphs
from remodeler.onnxgraph.graph.names import rename
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.graph.ops import canonical_domain, is_random
from remodeler.onnxgraph.shapes.values import Tensor


def walk(scope: BatchScope, inputs: Mapping[str, Operand]) -> None:
    _define_weights(scope)
    for name, operand in inputs.items():
        scope.define(name, operand)
    for step in scope.body.steps:
        try:
            _step(scope, step)
        except NeedsGroups as need:
            need.node = need.node or step.label()
            raise
        except CombinesRows as mixing:
            mixing.tensors = step.outputs
            raise


def _define_weights(scope: BatchScope) -> None:
    """Those of a subgraph move to the main graph, under new names."""
    for tensor in scope.body.graph.initializer:
        stored = tensor
        if scope.outer:
            stored = copy(tensor)
            stored.name = scope.build.fresh("stored")
        scope.values[tensor.name] = Operand(stored.name, tuple(tensor.dims))
        scope.build.shared.stored[stored.name] = stored
    for sparse in scope.body.graph.sparse_initializer:
        scope.values[sparse.values.name] = Operand(sparse.values.name, tuple(sparse.dims))


def _step(scope: BatchScope, step: OnnxNode) -> None:
    if not _is_random(step) and not any(name and scope.varies(name) for name in step.reads):
        _copy(scope, step)
    elif not _define_if_constant(scope, step):
        try:
            _apply_rule(scope, step)
        except NoRule as reason:
            if scope.build.baked > 1:
                raise NeedsGroups from None
            scope.loops.postpone(step, str(reason))


def _copy(scope: BatchScope, step: OnnxNode) -> None:
    """For a node that gives the same for all rows."""
    names = {name: scope.operand(name).name for name in step.reads if name}
    outputs = scope.emit(step, [names.get(name, "") for name in step.inputs], {})
    node, shared = scope.build.nodes[-1], scope.build.shared
    if step.bodies:
        for _, graph in subgraphs(node):
            rename(graph, {old: new for old, new in names.items() if old != new})
    if step.op_type == "Constant" and node.attribute[0].HasField("t"):
        shared.literals[outputs[0]] = node.attribute[0].t
    elif step.op_type == "Identity" and (tensor := shared.tensor(node.input[0])):
        shared.literals[outputs[0]] = tensor
    if step.op_type not in ("Shape", "Size") and not shared.from_inputs.isdisjoint(names.values()):
        shared.from_inputs.update(outputs)
    for old, new in zip(step.outputs, outputs, strict=True):
        if old:
            scope.define(old, scope.shared_value(old, new))


def _define_if_constant(scope: BatchScope, step: OnnxNode) -> bool:
    """Most of the shape arithmetic of a static graph has a result that inference knows."""
    value = scope.shapes.get(step.outputs[0]) if len(step.outputs) == 1 else None
    if not isinstance(value, Tensor) or value.dtype not in (INT64, INT32, BOOL):
        return False
    if not value.elements or not all(isinstance(each, int) for each in value.elements):
        return False
    name = scope.build.constant(np.array(value.elements, object).reshape(value.shape), value.dtype)
    scope.define(step.outputs[0], scope.shared_value(step.outputs[0], name))
    return True


def _apply_rule(scope: BatchScope, step: OnnxNode) -> None:
    if scope.loops.holds_back(step):
        raise NoRule
    rule = find_rule(canonical_domain(step.domain), step.op_type, scope.build.opset)
    if rule is None:
        raise NoRule("its op has no batching rule")
    for name in (*step.inputs, *(name for name in step.outputs if name in scope.read)):
        if isinstance(scope.shapes.get(name), Tensor) and scope.shape(name) is None:
            raise NoRule(f"the rank of `{name}` is unknown")
    results = rule(BatchNode(scope, step))
    operands = [results] if isinstance(results, Operand) else results
    if any(name in scope.read for name in step.outputs[len(operands) :]):
        raise NoRule("its rule does not give every output")
    for name, operand in zip(step.outputs, operands, strict=False):
        if name in scope.read:
            scope.define(name, operand)
            scope.loops.makers[name] = step


def _is_random(step: OnnxNode) -> bool:
    """Each row must get numbers of its own from such a node, whatever its inputs are."""
    inner = (each for body in step.bodies.values() for each in body.steps)
    return is_random(step.proto) or any(map(_is_random, inner))
