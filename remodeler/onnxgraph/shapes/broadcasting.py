"""Broadcasting, where either of two different symbols may be the one that is 1."""

from __future__ import annotations

from remodeler.dims import Dim, bounds
from remodeler.dims.expr import Call, terms_of
from remodeler.onnxgraph.shapes.errors import Conflict
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.solver import narrowed
from remodeler.onnxgraph.shapes.values import Shape


def broadcast_shapes(facts: Facts, a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None:
        return None
    if len(a) < len(b):
        a, b = b, a
    if not b or a == b:
        return a
    extra = len(a) - len(b)
    pairs = zip(a[extra:], b, strict=True)
    return a[:extra] + tuple([x if x is y else broadcast(facts, x, y) for x, y in pairs])


def broadcast(facts: Facts, a: Dim, b: Dim) -> Dim:
    if b == 1 or a == b:
        return a
    if a == 1:
        return b
    result = facts.broadcasts.get((a, b))
    if result is None:
        result = _broadcast(facts, facts.simplify(a), facts.simplify(b))
        facts.broadcasts[a, b] = result
    return result


def _broadcast(facts: Facts, a: Dim, b: Dim) -> Dim:
    if a == b or 1 in (a, b):
        return b if a == 1 else a
    # A side gives the result if it is never stretched: where it is 1, so is the other.
    a_stays, b_stays = _one_implies_one(facts, a, b), _one_implies_one(facts, b, a)
    if a_stays and b_stays:
        try:
            return facts.require_equal(a, b)
        except Conflict:
            raise Conflict("the sizes {} and {} do not broadcast", a, b) from None
    if a_stays or b_stays:
        result, other = (a, b) if a_stays else (b, a)
        if not facts.may_equal(a, b):
            facts.require_equal(other, 1)
            return result
        facts.record(other, "broadcasts with", result)
        if isinstance(result, int) and result:
            facts.require_at_least(result, other)
            facts.require_at_least(other, 1)
        return result
    sizes = {*_sources(facts, a), *_sources(facts, b)}
    result = _any_of(facts, sizes)
    if result not in (a, b):
        facts.record(a, "broadcasts with", b)
    return result


def _any_of(facts: Facts, sizes: set[Dim]) -> Dim:
    """The greatest size, except that 0 against 1 gives 0."""
    return facts.max(*sizes) * facts.min(*sizes, 1)


def _sources(facts: Facts, dim: Dim) -> set[Dim]:
    """The sizes that `dim` is the broadcast of, so that repeating it adds nothing."""
    for factor in terms_of(dim)[0][0]:
        if isinstance(factor, Call) and factor.op == "max":
            sizes = set(factor.args)
            if all(facts.at_least(size, 0) for size in sizes) and _any_of(facts, sizes) == dim:
                return sizes
    return {dim}


def _one_implies_one(facts: Facts, a: Dim, b: Dim) -> bool:
    if not facts.may_equal(a, 1):
        return True
    ranges = dict(facts.ranges)
    for statement in (a - 1, 1 - a):
        tighter = narrowed(statement, ranges)
        if tighter is None:
            return True
        ranges.update(tighter)
    return bounds(b, ranges) == (1, 1)
