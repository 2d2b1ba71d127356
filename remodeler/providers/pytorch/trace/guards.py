"""Converts torch's guards on sizes, which are sympy expressions, to our conditions."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from remodeler.dims import Dim, Sizes, evaluate
from remodeler.dims.conditions import Comparison, Condition, all_of, any_of, holds, negated
from remodeler.dims.search import first_passing
from remodeler.providers.pytorch.trace.symbolic import to_dim

_LARGEST = 2**31
_PERIODIC = ("Mod", "sin", "cos", "tan")


def to_condition(question: Any, answer: Any, symbols: Mapping[Any, Dim], at: Sizes) -> Condition:
    """Sizes that give this answer, `at` among them. Where need be, not all such sizes."""
    try:
        if not isinstance(answer, bool):
            condition = _compared(question, Fraction(answer), "==", symbols)
        else:
            condition = _stated(question, symbols)
            condition = condition if answer else negated(condition)
    except LookupError:
        return _around(question, symbols, at)
    return condition if holds(condition, at) else _around(question, symbols, at)


def _stated(node: Any, symbols: Mapping[Any, Dim]) -> Condition:
    kind = type(node).__name__
    if kind in ("BooleanTrue", "BooleanFalse"):
        return bool(node)
    if kind in ("And", "Or", "Not"):
        parts = [_stated(part, symbols) for part in node.args]
        return negated(parts[0]) if kind == "Not" else (all_of if kind == "And" else any_of)(parts)
    if not hasattr(node, "rel_op"):
        raise LookupError
    return _compared(node.lhs, node.rhs, node.rel_op, symbols)


def _compared(left: Any, right: Any, relation: str, symbols: Mapping[Any, Dim]) -> Condition:
    (a, b), (c, d) = _ratio(left, symbols), _ratio(right, symbols)
    difference = (a * d - c * b) * (-1 if relation in ("<", "<=") else 1)
    if relation in ("==", "!="):
        return Comparison(difference, "==" if relation == "==" else "!=")
    return Comparison(difference - (relation in ("<", ">")))


def _ratio(node: Any, symbols: Mapping[Any, Dim]) -> tuple[Dim, Dim]:
    """One dim over another, which is positive."""
    if isinstance(node, Fraction) or node.is_Float or node.is_Rational:
        number = Fraction(str(node))
        return number.numerator, number.denominator
    kind = type(node).__name__
    if kind not in ("Add", "Mul", "ToFloat", "IntTrueDiv", "FloatTrueDiv"):
        if (dim := to_dim(node, symbols)) is None or not node.is_integer:
            raise LookupError
        return dim, 1
    (top, bottom), *others = (_ratio(part, symbols) for part in node.args)
    for a, b in others:
        if kind == "Add":
            top, bottom = top * b + a * bottom, bottom * b
        else:
            top, bottom = (top * a, bottom * b) if kind == "Mul" else (top * b, bottom * a)
    return top, bottom


def _around(question: Any, symbols: Mapping[Any, Dim], at: Sizes) -> Condition:
    """For what has no integer form, such as a square root: the sizes near `at` that are alike."""
    free = sorted(question.free_symbols, key=str)
    values = {each: evaluate(symbols[each], at) for each in free}
    is_steady = len(free) == 1 and question.count(free[0]) == 1
    if not is_steady or any(name in str(question) for name in _PERIODIC):
        return all_of(Comparison(symbols[each] - values[each], "==") for each in free)

    def side(size: int) -> Any:
        if not hasattr(question, "rel_op"):
            return question.subs(free[0], size)
        difference = float((question.lhs - question.rhs).subs(free[0], size))
        return (difference > 0) - (difference < 0)

    dim, here = symbols[free[0]], values[free[0]]
    usual = side(here)
    least = first_passing(lambda size: bool(side(size) == usual), 0, here)
    greatest = first_passing(lambda size: bool(side(size) == usual), _LARGEST + 1, here)
    return all_of([Comparison(dim - least), Comparison(greatest - dim)])
