"""Arithmetic on the integer and boolean elements of shape tensors."""

from __future__ import annotations

from typing import Literal

from remodeler.dims import Dim
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.solver import split_constant
from remodeler.onnxgraph.shapes.values import Comparison, Element, Opaque


def divide_truncating(facts: Facts, a: Dim, b: Dim) -> Dim | Opaque:
    """Division as C does it, towards zero."""
    if not facts.at_least(b, 0):
        return divide_truncating(facts, -a, -b) if facts.at_least(0, b) else Opaque()
    if b == 0:
        return Opaque()
    if facts.at_least(a, 0):
        return a // b
    if facts.at_least(0, a):
        return -(-a // b)
    return facts.max(a // b, facts.min((a + b - 1) // b, 0))


def compare(facts: Facts, relation: Literal["==", "!=", ">="], difference: Dim) -> int | Comparison:
    """1 or 0 where the facts settle it."""
    difference = facts.simplify(difference)
    if relation == ">=":
        low, high = facts.bounds(difference)
        return int(low >= 0) if low >= 0 or high < 0 else Comparison(relation, difference)
    if isinstance(difference, int) or not facts.may_equal(difference, 0):
        return int((difference == 0) == (relation == "=="))
    return Comparison(relation, difference)


def negation(truth: Element) -> Element:
    if isinstance(truth, int):
        return int(not truth)
    if not isinstance(truth, Comparison):
        return Opaque()
    if truth.relation == ">=":
        return Comparison(">=", -truth.difference - 1)
    return Comparison("!=" if truth.relation == "==" else "==", truth.difference)


def indicator(facts: Facts, test: Comparison) -> Dim:
    """The dim that is 1 where the test passes, and 0 elsewhere."""
    if test.relation == ">=":
        return facts.min(facts.max(test.difference + 1, 0), 1)
    differs = facts.min(facts.max(test.difference, -test.difference), 1)
    return differs if test.relation == "!=" else 1 - differs


def select(facts: Facts, test: Element, a: Element, b: Element) -> Element:
    """`a` where the test passes, else `b`."""
    if isinstance(test, int) or a == b:
        return a if test else b
    if not (isinstance(test, Comparison) and isinstance(a, Dim) and isinstance(b, Dim)):
        return Opaque()
    gap, difference = a - b, test.difference
    if test.relation != ">=":
        if gap in (difference, -difference):  # they agree where the test is an equality
            return b if test.relation == "==" else a
    elif gap in (difference, difference + 1):
        return facts.max(a, b)
    elif -gap in (difference, difference + 1):
        return facts.min(a, b)
    return b + gap * indicator(facts, test)


def require(facts: Facts, truth: Element) -> None:
    """Learn that a boolean element is true."""
    if not isinstance(truth, Comparison):
        return
    difference = truth.difference
    if truth.relation == "==":
        varying, constant = split_constant(difference)
        facts.require_equal(varying, -constant)
    elif truth.relation == ">=":
        facts.require_at_least(difference, 0)
    elif facts.at_least(difference, 0):
        facts.require_at_least(difference, 1)
    elif facts.at_least(0, difference):
        facts.require_at_least(-difference, 1)
