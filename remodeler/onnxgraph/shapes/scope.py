"""Walks one graph, and calls each node's rule with the values that the node can see."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

from remodeler.dims import Dim
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.onnxgraph.file.dtypes import UNDEFINED
from remodeler.onnxgraph.file.protos import AttributeProto, FunctionProto, TypeProto
from remodeler.onnxgraph.graph.nodes import Body, OnnxNode, ordered_nodes
from remodeler.onnxgraph.graph.ops import canonical_domain
from remodeler.onnxgraph.shapes import anchors, fallback
from remodeler.onnxgraph.shapes.errors import (
    BodyConflictError,
    Conflict,
    ShapeConflictError,
    Undecidable,
)
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.functions import MAX_CALL_DEPTH, FunctionKey
from remodeler.onnxgraph.shapes.node import RUN_TIME, ShapeNode
from remodeler.onnxgraph.shapes.registry import Rule, find_rule
from remodeler.onnxgraph.shapes.symbols import Origin
from remodeler.onnxgraph.shapes.typeprotos import describe
from remodeler.onnxgraph.shapes.values import Maybe, PartialShape, Shape, Tensor, Value

_LONGEST_DIM = 400  # characters; a longer expression helps nobody, and slows all that follows
_LOOKAHEAD = 256  # nodes
# What a rule raises on a node that breaks its op's schema.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass
class Shared:
    """What all scopes of one inference have in common."""

    functions: dict[FunctionKey, FunctionProto]
    keep: bool
    lookahead_left: int  # nodes, so that looking ahead cannot make inference slower than linear
    calls: list[FunctionProto] = field(default_factory=list)

    @cached_property
    def function_names(self) -> set[tuple[str, str]]:
        return {key[:2] for key in self.functions}


class _Values(dict[str, Value | None]):
    def __init__(self, outer: _Values | None) -> None:
        self.outer = outer
        self[""] = None

    def __missing__(self, name: str) -> Value | None:
        if self.outer is None:
            raise KeyError(name)
        return self.outer[name]


class ShapeScope:
    def __init__(self, shared: Shared, facts: Facts, opsets: dict[str, int]) -> None:
        self.shared = shared
        self.opsets = opsets
        self.arguments: dict[str, AttributeProto] | None = None  # within a function, the call's
        self.place = ""  # follows a node's name in messages
        self._rules: dict[tuple[str, str], Rule] = {}
        self._begin(facts, None)

    def _begin(self, facts: Facts, outer: _Values | None) -> None:
        self.facts = facts
        self.values = _Values(outer)
        self.subgraphs: dict[tuple[int, str], ShapeScope] = {}  # by node index and attribute
        self.warnings: list[str] = []
        self.can_run = True  # False of a branch that is never taken
        self._declared: dict[str, TypeProto] = {}
        self._steps: list[OnnxNode] = []
        self._position = 0

    def inner(self, facts: Facts) -> ShapeScope:
        """A scope that sees this one's values."""
        scope = copy(self)
        scope._begin(facts, self.values)
        return scope

    def opset(self, domain: str) -> int:
        return self.opsets.get(canonical_domain(domain), 1)

    def run_graph(self, body: Body, inputs: dict[str, Value]) -> list[Value]:
        graph = body.graph
        for tensor in graph.initializer:
            self.values[tensor.name] = Tensor.stored(tensor)
        for sparse in graph.sparse_initializer:
            self.values[sparse.values.name] = Tensor(sparse.values.data_type, tuple(sparse.dims))
        self.values.update(inputs)
        if self.shared.keep:
            self._declared = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        self._run(body.steps)
        return [self._output(info.name) for info in graph.output]

    def survives(self, facts: Facts, outputs: Sequence[Value]) -> bool:
        """False if the nodes after the current one must fail when it gives these outputs."""
        ahead = self._steps[self._position + 1 : self._position + 1 + _LOOKAHEAD]
        if self.shared.lookahead_left < len(ahead):
            return True
        self.shared.lookahead_left -= len(ahead)
        trial = self.inner(facts.branch())
        trial.values.update(zip(self._steps[self._position].outputs, outputs, strict=False))
        trial.values[""] = None
        try:
            trial._run(ahead)
        except ShapeConflictError as error:
            return isinstance(error, BodyConflictError)
        return True

    def _output(self, name: str) -> Value:
        try:
            return self.values[name] or Tensor(UNDEFINED, None)
        except KeyError:
            raise RemodelerError(f"nothing makes the output `{name}`{self.place}") from None

    def _run(self, steps: list[OnnxNode]) -> None:
        self._steps = steps
        values, facts, outer_cause = self.values, self.facts, self.facts.cause
        facts.cause = lambda: steps[self._position].label() + self.place
        for self._position, step in enumerate(steps):
            try:
                node = ShapeNode(self, step, [values[name] for name in step.inputs])
            except KeyError as error:
                raise RemodelerError(
                    f"{facts.cause()} reads `{error.args[0]}`, which nothing makes"
                ) from None
            results, reason = self._infer(node)
            for position, name in enumerate(step.outputs):
                if name:
                    if name in values:
                        raise RemodelerError(
                            f"{facts.cause()} makes `{name}`, which exists already"
                        )
                    value = results[position] if position < len(results) else None
                    value = self.settle(node, value or Tensor(UNDEFINED, None), reason)
                    if name in self._declared:
                        value = anchors.adopt(node, value, self._declared[name])
                    values[name] = value
        facts.cause = outer_cause

    def _infer(self, node: ShapeNode) -> tuple[Sequence[Value], str]:
        """The node's outputs, and the reason for whatever they leave unknown."""
        key = node.step.domain, node.step.op_type
        rule = self._rules.get(key) or self._rules.setdefault(key, self._find_rule(node.step))
        try:
            results = rule(node)
        except Undecidable as error:
            return fallback.types_only(node), str(error)
        except Conflict as conflict:
            raise ShapeConflictError(self._explain(node, conflict)) from None
        except _MALFORMED as error:
            reason = f"its shape rule failed on it ({cause_of(error)})"
            self.warnings.append(f"{node.label()} is left unknown: {reason}")
            return (), reason
        reason = "ONNX's own inference does not tell it" if rule is fallback.infer_with_onnx else ""
        return (results if isinstance(results, list | tuple) else (results,)), reason

    def _find_rule(self, step: OnnxNode) -> Rule:
        domain = canonical_domain(step.domain)
        if (domain, step.op_type) in self.shared.function_names:
            return self._call
        return find_rule(domain, step.op_type, self.opset(domain)) or fallback.infer_with_onnx

    @staticmethod
    def _call(node: ShapeNode) -> list[Value]:
        assert isinstance(node.scope, ShapeScope)
        step, shared = node.step, node.scope.shared
        key = canonical_domain(step.domain), step.op_type, step.proto.overload
        if key not in shared.functions:
            raise Undecidable(f"the model has no overload `{key[2]}` of this function")
        function = shared.functions[key]
        if len(shared.calls) >= MAX_CALL_DEPTH or any(f is function for f in shared.calls):
            raise Undecidable("the function calls itself, or is nested too deeply")
        opsets = {canonical_domain(entry.domain): entry.version for entry in function.opset_import}
        body = ShapeScope(shared, node.facts, node.scope.opsets | opsets)
        body.arguments = {a.name: a for a in function.attribute_proto} | node.attributes
        body.place = f" in {node.label()}"
        body.values.update(dict.fromkeys(function.input))
        body.values.update(zip(function.input, node.inputs, strict=False))
        shared.calls.append(function)
        try:
            body._run(ordered_nodes(function.node))
        finally:
            shared.calls.pop()
        node.scope.warnings += body.warnings
        return [body._output(name) for name in function.output]

    def settle(self, node: ShapeNode, value: Value, reason: str = "") -> Value:
        """Simplify a rule's result, and give each unknown dim a symbol."""
        if not isinstance(value, Tensor):
            return (
                Maybe(self.settle(node, value.content, reason))
                if isinstance(value, Maybe)
                else value
            )
        if value.shape:
            shape = self.facts.settled.get(value.shape) or self._shape(node, value.shape, reason)
            if shape != value.shape:  # a copy, as the facts of a branch do not hold outside it
                return Tensor(value.dtype, shape, value.elements)
        elif value.shape is None and value.lost_at is None:
            earlier = (t.lost_at for t in node.inputs if isinstance(t, Tensor) and t.lost_at)
            value.lost_at = next(earlier, Origin(node.label(), reason or RUN_TIME))
        return value

    def _shape(self, node: ShapeNode, partial: PartialShape, reason: str) -> Shape:
        dims: list[Dim] = []
        reusable = True
        for dim in partial:
            if dim is not None:
                dim = self.facts.simplify(dim)
            if dim is None:
                dim, reusable = node.fresh(reason or RUN_TIME), False
            elif not isinstance(dim, int):
                if len(str(dim)) > _LONGEST_DIM:
                    dim = node.fresh("its expression is too long to be of use", key=dim)
            elif not 0 <= dim < 2**63:
                raise ShapeConflictError(self._explain(node, Conflict("a size comes to {}", dim)))
            dims.append(dim)
        if reusable:
            self.facts.settled[partial] = tuple(dims)
        return tuple(dims)

    def _explain(self, node: ShapeNode, conflict: Conflict) -> str:
        spell = self.facts.symbols.spell
        problem = conflict.template
        for dim in conflict.dims:
            problem = problem.replace("{}", spell(dim), 1)
        lines = [f"{node.label()}: {problem}"]
        for name, value in zip(node.step.inputs, node.inputs, strict=True):
            if value is not None:
                lines.append(f"  `{name}` is {describe(value.mapped(self.facts.simplify), spell)}")
        return "\n".join(lines)
