"""Derives facts about single symbols from a statement about a dim."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import gcd, inf

from remodeler.dims import Dim, Expr, Ranges, never_below, substitute, symbol, symbols_of
from remodeler.dims.bounds import Interval
from remodeler.dims.expr import Call, from_terms, terms_of

_BEYOND_ANY_SIZE = 2**40


def split_constant(dim: Dim) -> tuple[Dim, int]:
    constant = dict(terms_of(dim)).get((), 0)
    return dim - constant, constant


def common_factor(dim: Dim) -> int:
    return gcd(*(coefficient for _, coefficient in terms_of(dim)))


def narrowed(dim: Dim, ranges: Ranges) -> dict[str, Interval] | None:
    """Tighter ranges for the symbols of `dim`, given `dim >= 0`; None if that cannot be."""
    local = {name: ranges.get(name, (0, inf)) for name in sorted(symbols_of(dim))}
    if never_below(-1, dim, local):
        return None
    for name in local:
        local[name] = _narrowed_range(dim, name, local)
    return None if any(low > high for low, high in local.values()) else local


def _narrowed_range(dim: Dim, name: str, ranges: Ranges) -> Interval:
    def fails(start: float, end: float) -> bool:
        return never_below(-1, dim, {**ranges, name: (start, end)})

    low, high = ranges[name]
    if fails(low, low):
        low = _first(lambda size: not fails(low, size), int(low), high)
    if fails(min(high, _BEYOND_ANY_SIZE), high):
        first_failing = _first(lambda size: fails(size, high), int(low) - 1, high)
        high = first_failing - 1 if fails(first_failing, high) else high
    return low, high


def _first(passes: Callable[[int], bool], failing: int, limit: float) -> int:
    """The size just after the last one, from `failing` on, that was seen not to pass."""
    step = 1
    while failing + step < min(limit, _BEYOND_ANY_SIZE) and not passes(failing + step):
        failing, step = failing + step, step * 2
    while step > 1:
        step //= 2
        if failing + step < limit and not passes(failing + step):
            failing += step
    return failing + 1


def solutions(difference: Expr) -> dict[str, Dim]:
    """The symbols that `difference == 0` defines exactly, each with its value."""
    found: dict[str, Dim] = {}
    for monomial, coefficient in difference.terms:
        if len(monomial) == 1 and abs(coefficient) == 1 and not isinstance(monomial[0], Call):
            value = symbol(monomial[0]) - coefficient * difference
            if monomial[0] not in symbols_of(value):
                found[monomial[0]] = value
    return found


def in_units(dim: Dim, multiples: Mapping[str, int]) -> Dim:
    """The dim, where each symbol now counts multiples of its step."""
    steps = {name: multiples[name] * symbol(name) for name in symbols_of(dim) if name in multiples}
    return substitute(dim, steps)


def with_multiples(dim: Dim, multiples: Mapping[str, int]) -> Dim:
    """The plainest form of a dim whose symbols are multiples: `(T + 3)//4` becomes `T//4`."""
    steps = {name: multiples[name] for name in symbols_of(dim) if name in multiples}
    back = {name: symbol(name) // step for name, step in steps.items()}
    total: Dim = 0
    for monomial, coefficient in terms_of(in_units(dim, steps)):
        term: Dim = 1
        for factor in monomial:
            if factor in steps:
                shared = gcd(coefficient, steps[factor])
                coefficient //= shared
                term *= symbol(factor) // (steps[factor] // shared)
            else:
                term *= substitute(symbol(factor), back)
        total += coefficient * term
    return total


def exact_divisions(dividend: Dim, divisor: Dim) -> list[Call]:
    """The divisions within `dividend // divisor` that leave nothing over if it leaves nothing."""
    quotient = dividend // divisor
    remainder = dividend - quotient * divisor
    calls = [f for m, _ in terms_of(quotient) for f in m if isinstance(f, Call) and f.op == "//"]
    rests = {call: call.args[0] - call.args[1] * symbol(call) for call in calls}
    return [call for call, rest in rests.items() if remainder == rest * common_factor(remainder)]


def without_exact_divisions(dim: Dim, exact: frozenset[Call]) -> Dim:
    """Undo each exact division that is multiplied back: `n*(x//n)` becomes `x`."""
    total: Dim = 0
    for monomial, coefficient in terms_of(dim):
        term = from_terms([(monomial, coefficient)])
        for call in sorted(exact.intersection(monomial)):
            whole = call.args[1] * symbol(call)
            if whole * (term // whole) == term:
                term = term // whole * call.args[0]
        total += term
    return total
