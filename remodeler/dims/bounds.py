"""The least and greatest value of a dim. Bounds may be loose, but they are never wrong."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import TypeAlias

from remodeler.dims.expr import Call, Dim, Expr, Monomial, from_terms, symbol, symbols_of

# Both ends are included. An end is an integer, or infinite.
Interval: TypeAlias = tuple[float, float]
# A symbol that is left out may be any size from 0.
Ranges: TypeAlias = Mapping[str, Interval]

_REFINEMENTS = 24  # how many cases one question may be split into
_HUGE = 2**200  # ends stay below this, so that they can meet `inf` without an overflow


def bounds(dim: Dim, ranges: Ranges | None = None) -> Interval:
    search = _Search(ranges)
    low = search.lower(dim)
    search.budget = _REFINEMENTS
    return low, -search.lower(-dim)


def never_below(dim: Dim, floor: Dim, ranges: Ranges | None = None) -> bool:
    """Whether `dim >= floor` is proven. False means "not known", and not "below"."""
    return _Search(ranges).lower(dim - floor) >= 0


class _Search:
    """Interval arithmetic, refined where terms share a symbol and so move together."""

    def __init__(self, ranges: Ranges | None) -> None:
        self.ranges = ranges if ranges is not None else {}
        self.budget = _REFINEMENTS
        self.known: dict[str, Interval] = {}

    def lower(self, dim: Dim) -> float:
        if isinstance(dim, int):
            return dim
        low: float = 0
        varying, linear = 0, True
        for monomial, coefficient in dim.terms:
            low += self.least_of_term(monomial, coefficient)
            if monomial:
                varying += 1
                linear = linear and len(monomial) == 1 and not isinstance(monomial[0], Call)
        if varying == 1 or linear or self.budget <= 0:
            return low
        return max(low, self.lower_by_cases(dim), self.lower_by_shifting(dim))

    def interval(self, dim: Dim) -> Interval:
        return self.lower(dim), -self.lower(-dim)

    def least_of_term(self, monomial: Monomial, coefficient: int) -> float:
        span = _capped(coefficient, coefficient)
        if len(monomial) == 1 and span[0] == span[1]:
            return _capped(coefficient * self.factor(monomial[0])[coefficient < 0], inf)[0]
        for factor in monomial:
            ends = [a * b if a and b else 0 for a in span for b in self.factor(factor)]
            span = _capped(min(ends), max(ends))
        return span[0]

    def factor(self, factor: str) -> Interval:
        if not isinstance(factor, Call):
            return self.ranges.get(factor, (0, inf))
        if factor not in self.known:
            self.known[factor] = self.call(factor)
        return self.known[factor]

    def call(self, call: Call) -> Interval:
        lows, highs = zip(*map(self.interval, call.args), strict=True)
        if call.op in ("min", "max"):
            pick = min if call.op == "min" else max
            return pick(lows), pick(highs)
        if lows[1] < 0 or highs[1] < 1:
            return -inf, inf
        least = max(lows[1], 1)  # a divisor of 0 gives no value at all
        if call.op == "%":
            if lows[0] >= 0 and highs[0] < least:
                return lows[0], highs[0]
            return 0, min(highs[1] - 1, highs[0] if lows[0] >= 0 else inf)
        return (
            _floor(lows[0], highs[1] if lows[0] >= 0 else least),
            _floor(highs[0], least if highs[0] >= 0 else highs[1]),
        )

    def lower_by_cases(self, expr: Expr) -> float:
        """Open the outermost call that shares a symbol with the other terms, as in `T - T//2`."""
        calls = [(m[0], c) for m, c in expr.terms if len(m) == 1 and isinstance(m[0], Call)]
        for call, scale in sorted(calls, key=lambda pair: -len(pair[0])):
            rest = expr - scale * symbol(call)
            if symbols_of(rest).isdisjoint(symbols_of(symbol(call))):
                continue
            if by := call.constant_divisor:
                self.budget -= 1
                slack = by - 1 if scale > 0 else 0
                return -_floor(-self.lower(by * rest + scale * (call.args[0] - slack)), by)
            if call.op in ("min", "max"):
                self.budget -= len(call.args)
                pick = min if (call.op == "min") == (scale > 0) else max
                return pick(self.lower(rest + scale * arg) for arg in call.args)
        return -inf

    def lower_by_shifting(self, expr: Expr) -> float:
        """Count each factor from its least value, which shows that `B*T - T >= 0` for B >= 1."""
        if not 1 < max(len(m) for m, _ in expr.terms) <= 4 or len(expr.terms) > 16:
            return -inf
        shifted: Dim = 0
        for monomial, coefficient in expr.terms:
            product: Dim = coefficient
            for factor in monomial:
                least = self.factor(factor)[0]
                if least == -inf:
                    return -inf
                product *= symbol(factor) + int(least)
            shifted += product
        if isinstance(shifted, int) or any(c < 0 for m, c in shifted.terms if m):
            return -inf
        constant = from_terms(term for term in shifted.terms if not term[0])
        return self.lower(constant)


def _capped(low: float, high: float) -> Interval:
    return (-inf if low < -_HUGE else min(low, _HUGE), inf if high > _HUGE else max(high, -_HUGE))


def _floor(dividend: float, divisor: float) -> float:
    if abs(dividend) == inf:
        return dividend
    if divisor == inf:
        return 0 if dividend >= 0 else -1
    return dividend // divisor
