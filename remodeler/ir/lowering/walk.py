"""Lowers one ONNX graph node by node, and joins each result with its inferred shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from remodeler.dims import Dim, name_of
from remodeler.ir import ops
from remodeler.ir.builder import constant
from remodeler.ir.graph import InvalidGraph, Node, Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import RULES, Rule
from remodeler.ir.lowering.scope import Lost, LoweringScope, Value
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.weights import dtype_of
from remodeler.ir.ops.base import need_equal
from remodeler.model.errors import cause_of
from remodeler.onnxgraph.file.dtypes import BOOL, INT32, INT64
from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.onnxgraph.graph.ops import LATEST_OPSET, canonical_domain
from remodeler.onnxgraph.shapes import values

# What a rule raises on a node that breaks its op's schema.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)


def lower_graph(scope: LoweringScope, graph: GraphProto, outputs: Sequence[str]) -> list[Value]:
    """Lower the nodes that these outputs depend on."""
    for stored in graph.initializer:
        scope.lowered.maps[0].setdefault(stored.name, stored)
    scope.needed = set(outputs)
    steps = []
    for step in reversed(ordered_nodes(graph.node)):
        if not scope.needed.isdisjoint(step.outputs):
            scope.needed.update(filter(None, step.reads))
            steps.append(step)
    for step in reversed(steps):
        _lower(scope, step)
    return [scope.value(name) for name in outputs]


def _lower(scope: LoweringScope, step: OnnxNode) -> None:
    name = step.proto.name or next(filter(None, step.outputs))
    scope.build.name, first = name, len(scope.build.nodes)
    try:
        results = _from_dims(scope, step) or _rule(scope, step)(SourceNode(scope, step))
        listed = [results] if isinstance(results, Tensor) else results
        if not scope.needed.isdisjoint(step.outputs[len(listed) :]):
            raise Unsupported(f"only {len(listed)} of its outputs can be read")
        for output, result in zip(step.outputs, listed, strict=False):
            if output in scope.needed:
                if isinstance(result, Tensor):
                    _adopt(scope, output, result, scope.build.nodes[first:])
                scope.lowered[output] = result
        return
    except Lost:
        pass
    except (Unsupported, InvalidGraph) as error:
        scope.lowering.refusals[step.op_type, str(error)].append(name)
    except _MALFORMED as error:
        reason = f"it does not follow its schema ({cause_of(error)})"
        scope.lowering.refusals[step.op_type, reason].append(name)
    for output in filter(None, step.outputs):
        scope.lowered[output] = _stand_in(scope, output)


def _rule(scope: LoweringScope, step: OnnxNode) -> Rule:
    opset, domain = scope.lowering.opset, canonical_domain(step.domain)
    if rule := scope.lowering.rules.get((domain, step.op_type)):
        return rule
    entry = RULES.find(domain, step.op_type)
    if entry is None:
        of_domain = f" of `{domain}`" if domain else ""
        raise Unsupported(f"there is no rule for this op{of_domain}")
    if domain:
        return partial(_leaving_nothing_unread, entry.rule)
    if opset < entry.since:
        raise Unsupported(f"its rule starts at opset {entry.since}, and the model has {opset}")
    if opset > LATEST_OPSET:
        raise Unsupported(f"the rules end at opset {LATEST_OPSET}, and the model has {opset}")
    return entry.rule


def _from_dims(scope: LoweringScope, step: OnnxNode) -> Tensor | None:
    """Shape arithmetic that inference resolved needs none of the nodes that led to it."""
    found = scope.inferred.get(step.outputs[0])
    if len(step.outputs) > 1 or not isinstance(found, values.Tensor) or found.shape is None:
        return None
    if found.dtype not in (INT64, INT32, BOOL) or values.static_count(found.shape) is None:
        return None
    elements = scope.elements(step.outputs[0])
    dims = [element for element in elements or () if isinstance(element, Dim)]
    if dims != elements or any(isinstance(d, int) and not -(2**63) <= d < 2**63 for d in dims):
        return None
    vector, dtype = scope.build.dims(dims), dtype_of(found.dtype)
    if vector.data is not None:
        vector = constant(vector.data.astype(dtype), step.outputs[0])
    return scope.build.cast(scope.build.reshape(vector, found.shape), dtype)


def _adopt(scope: LoweringScope, name: str, tensor: Tensor, emitted: Iterable[Node]) -> None:
    """Inference knows what the whole graph forces, so its dims are the simpler ones."""
    scope.learn(name, tensor)
    shape = scope.shape(name)
    if shape is not None and len(shape) != tensor.rank:
        raise Unsupported(f"it has rank {tensor.rank}, where inference gives {len(shape)}")
    pairs = list(zip(shape or tensor.shape, tensor.shape, strict=True))
    for theirs, ours in pairs:
        need_equal(ours if theirs is None else theirs, ours, "the inferred and lowered sizes")
    for node in reversed(list(emitted)):
        if tensor in node.outputs:
            tensor.name = name
            tensor.shape = tuple(
                ours if theirs is None or name_of(ours) in node.defines else theirs
                for theirs, ours in pairs
            )
        if tensor in node.outputs or node.defines:  # an earlier tensor cannot use its symbols
            return


def _stand_in(scope: LoweringScope, name: str) -> Tensor | None:
    """Takes the place of a refused node's output, so that later refusals are listed too."""
    found, shape = scope.inferred.get(name), scope.shape(name)
    if not isinstance(found, values.Tensor) or shape is None:
        return None
    try:
        types = [ops.Type(dtype_of(found.dtype), shape)]
    except Unsupported:
        return None
    (tensor,) = scope.build.node(ops.Iota(0), types=types).outputs
    scope.learn(name, tensor)
    return tensor


def _leaving_nothing_unread(rule: Rule, node: SourceNode) -> Tensor | Sequence[Value]:
    """A runtime's own ops gain inputs and attributes with no new version to show it."""
    results = rule(node)
    if unread := node.unread():
        raise Unsupported(f"there is no rule for its {', '.join(unread)}")
    return results
