"""Conditions on sizes have one form here, shared by assertions, guards and graphs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from remodeler.dims.bounds import Ranges, bounds
from remodeler.dims.expr import Dim, Expr, symbol, symbols_of, terms_of
from remodeler.dims.rewrite import evaluate, substitute


class Comparison(NamedTuple):
    """`dim >= 0`, `dim == 0` or `dim != 0`."""

    dim: Dim
    relation: Literal[">=", "==", "!="] = ">="


class AllOf(NamedTuple):
    parts: tuple[Condition, ...]
    kind: str = "all"  # tuples with equal fields are equal, whatever their classes


class AnyOf(NamedTuple):
    parts: tuple[Condition, ...]
    kind: str = "any"


Condition: TypeAlias = Comparison | AllOf | AnyOf | bool


def all_of(parts: Iterable[Condition]) -> Condition:
    return _joined(AllOf, parts)


def any_of(parts: Iterable[Condition]) -> Condition:
    return _joined(AnyOf, parts)


def _joined(join: type[AllOf | AnyOf], parts: Iterable[Condition]) -> Condition:
    neutral = join is AllOf
    kept: dict[Condition, None] = {}
    for part in parts:
        if isinstance(part, bool):
            if part is not neutral:
                return part
        else:
            kept.update(dict.fromkeys(part.parts if isinstance(part, join) else [part]))
    return join(tuple(kept)) if len(kept) > 1 else next(iter(kept), neutral)


def parts_of(condition: Condition) -> tuple[Condition, ...]:
    """Those that must all hold."""
    return condition.parts if isinstance(condition, AllOf) else (condition,)


def negated(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return not condition
    if not isinstance(condition, Comparison):
        return (any_of if isinstance(condition, AllOf) else all_of)(map(negated, condition.parts))
    if condition.relation == ">=":
        return Comparison(-condition.dim - 1)
    return Comparison(condition.dim, "!=" if condition.relation == "==" else "==")


def symbols_in_condition(condition: Condition) -> frozenset[str]:
    if isinstance(condition, bool):
        return frozenset()
    if isinstance(condition, Comparison):
        return symbols_of(condition.dim)
    return frozenset().union(*map(symbols_in_condition, condition.parts))


def holds(condition: Condition, sizes: Mapping[str, int]) -> bool:
    """A comparison that divides by zero does not hold."""
    if isinstance(condition, bool):
        return condition
    if not isinstance(condition, Comparison):
        join = all if isinstance(condition, AllOf) else any
        return join(holds(part, sizes) for part in condition.parts)
    try:
        value = evaluate(condition.dim, sizes)
    except ZeroDivisionError:
        return False
    return bool(_decided(condition.relation, value, value))


def rewritten(
    condition: Condition, values: Mapping[str, Dim], ranges: Ranges | None = None
) -> Condition:
    """With these symbols replaced, and without the parts that the ranges decide."""
    if isinstance(condition, bool):
        return condition
    if not isinstance(condition, Comparison):
        return _joined(type(condition), (rewritten(p, values, ranges) for p in condition.parts))
    try:
        dim = substitute(condition.dim, values, ranges if _has_extreme(condition.dim) else None)
    except ZeroDivisionError:
        return False
    if ranges and isinstance(dim, Expr) and dim.terms[0][0]:
        for factor in dim.terms[0][0]:  # `B*T == 4*B` says nothing of a `B` that is never 0
            if all(factor in m for m, _ in terms_of(dim)) and bounds(symbol(factor), ranges)[0] > 0:
                dim //= symbol(factor)
    truth = _decided(condition.relation, *bounds(dim, ranges))
    return Comparison(dim, condition.relation) if truth is None else truth


def _has_extreme(dim: Dim) -> bool:
    factors = (factor for monomial, _ in terms_of(dim) for factor in monomial)
    return any("min(" in factor or "max(" in factor for factor in factors)


def _decided(relation: str, low: float, high: float) -> bool | None:
    if relation == ">=":
        return True if low >= 0 else False if high < 0 else None
    if low == high == 0 or low > 0 or high < 0:
        return (low == 0) == (relation == "==")
    return None
