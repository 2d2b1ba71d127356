"""Infers for If what holds in both branches, or in the only one that can run."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice
from math import inf
from typing import NamedTuple

from remodeler.dims import Dim, symbol, symbols_of
from remodeler.onnxgraph.shapes import scalars
from remodeler.onnxgraph.shapes.errors import BodyConflictError, Conflict, ShapeConflictError
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.node import ShapeNode, Walk
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.symbols import Origin
from remodeler.onnxgraph.shapes.values import Comparison, Element, Opaque, Tensor, Value, either

_NAMES = ("then_branch", "else_branch")


class _Branch(NamedTuple):
    scope: Walk
    outputs: list[Value]


@shape_rule("If")
def _if(node: ShapeNode) -> list[Value]:
    test = node.scalar(0)
    if isinstance(test, Comparison):  # more may be known by now
        test = scalars.compare(node.facts, test.relation, test.difference)
    if isinstance(test, int):
        taken, other = _NAMES if test else _NAMES[::-1]
        with suppress(ShapeConflictError):
            _run(node, other, node.facts.branch()).scope.can_run = False
        return _run(node, taken, node.facts).outputs
    age = len(node.facts.symbols.age)
    branches = _possible_branches(node, Opaque() if test is None else test)
    if len(branches) == 2:
        if _ranks(branches[0]) == _ranks(branches[1]):
            return _merged(node, test, branches, age)
        # Exporters write `squeeze` as an If, and the nodes after it take only one of its ranks.
        viable = [b for b in branches if node.scope.survives(b.scope.facts, b.outputs)]
        if len(viable) != 1:
            return _merged(node, test, branches, age)
        for branch in branches:
            branch.scope.can_run = branch is viable[0]
        branches = viable
    node.facts.adopt(branches[0].scope.facts)
    return branches[0].outputs


def _run(node: ShapeNode, name: str, facts: Facts) -> _Branch:
    scope = node.scope.inner(facts)
    outputs = scope.run_graph(node.body(name), {})
    if len(outputs) != len(node.step.outputs):
        raise Conflict(f"`{name}` has {len(outputs)} outputs for {len(node.step.outputs)}")
    node.scope.subgraphs[node.step.index, name] = scope
    return _Branch(scope, outputs)


def _possible_branches(node: ShapeNode, test: Element) -> list[_Branch]:
    """A branch that must fail is taken in no run that succeeds."""
    branches: list[_Branch] = []
    failures: list[ShapeConflictError] = []
    for name, truth in zip(_NAMES, (test, scalars.negation(test)), strict=True):
        facts = node.facts.branch()
        try:
            scalars.require(facts, truth)
        except Conflict:
            continue
        try:
            branches.append(_run(node, name, facts))
        except BodyConflictError:
            raise
        except ShapeConflictError as error:
            failures.append(error)
            if isinstance(truth, Opaque):
                problem = str(error).splitlines()[0]
                node.scope.warnings.append(f"`{name}` of {node.label()} cannot run: {problem}")
    if not branches:
        raise failures[0]
    return branches


def _ranks(branch: _Branch) -> list[int | None]:
    shapes = [value.shape if isinstance(value, Tensor) else None for value in branch.outputs]
    return [None if shape is None else len(shape) for shape in shapes]


def _merged(
    node: ShapeNode, test: Element | None, branches: list[_Branch], age: int
) -> list[Value]:
    yes, no = branches
    facts, symbols = node.facts, node.facts.symbols
    _learn_what_both_force(facts, yes.scope.facts, no.scope.facts)
    in_yes, in_no = yes.scope.facts.simplify, no.scope.facts.simplify

    def pick(a: Dim, b: Dim) -> Dim:
        a, b = in_yes(a), in_no(b)
        if in_no(a) == b:
            return a
        if in_yes(b) == a:
            return b
        if isinstance(test, Comparison) and not any(symbols.is_newer(d, age) for d in (a, b)):
            chosen = scalars.select(facts, test, a, b)
            assert isinstance(chosen, Dim)
            return chosen
        reason = f"its branches give {symbols.spell(a)} and {symbols.spell(b)}"
        return node.fresh(reason, key=(node, a, b))

    outputs = [either(a, b, pick) for a, b in zip(yes.outputs, no.outputs, strict=True)]
    for output, a, b in zip(outputs, _ranks(yes), _ranks(no), strict=True):
        if isinstance(output, Tensor) and a is not None and b is not None and a != b:
            output.lost_at = Origin(node.label(), f"its branches give ranks {a} and {b}")
    return outputs


def _learn_what_both_force(facts: Facts, a: Facts, b: Facts) -> None:
    known = len(facts.constraints)
    in_a, in_b = (dict(islice(side.constraints.items(), known, None)) for side in (a, b))
    for key, constraint in (in_b | in_a).items():
        if constraint.assumed:
            facts.constraints[key] = constraint
        elif key in in_a and key in in_b:
            facts.constraints[key] = constraint
            if constraint.relation == "equals":
                facts.require_equal(constraint.left, constraint.right)
            elif constraint.relation == "is a multiple of":
                facts.require_multiple(constraint.left, constraint.right)
    touched = {name for c in in_a.values() for name in symbols_of(c.left) | symbols_of(c.right)}
    for name in sorted(name for name in touched if name in a.ranges and name in b.ranges):
        lows, highs = zip(a.ranges[name], b.ranges[name], strict=True)
        facts.require_at_least(symbol(name), int(min(lows)))
        if max(highs) != inf:
            facts.require_at_least(int(max(highs)), symbol(name))
