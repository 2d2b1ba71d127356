"""Turns conditions on sizes into the ranges and assertions that a registry can state."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from math import gcd, lcm, prod
from typing import NamedTuple

from remodeler.dims import Dim, symbol
from remodeler.dims.conditions import Comparison, Condition, holds, negated, rewritten
from remodeler.dims.expr import Call, terms_of
from remodeler.dims.search import Undecided, find_sizes, first_passing
from remodeler.model.sizes import SymbolRange
from remodeler.search.runs import LARGEST_SIZE

_LARGEST_STEP = 2**16
_WIDE = 128  # sizes in a row, which are worth more than the multiples of some number


class Served(NamedTuple):
    """Sizes from `least` to `greatest`, in steps."""

    least: int
    greatest: int
    step: int

    @property
    def range(self) -> SymbolRange:
        is_endless = self.greatest + self.step > LARGEST_SIZE
        return SymbolRange(
            min=self.least,
            max=None if is_endless else self.greatest,
            multiple_of=self.step if self.step > 1 and not self.least % self.step else None,
        )

    def remainder(self, name: str) -> Comparison | None:
        rest = self.least % self.step
        return Comparison(symbol(name) % self.step - rest, "==") if rest else None


def served_sizes(needed: Condition, name: str, allowed: SymbolRange, base: int) -> Served | None:
    """Sizes that all meet the need: the least step with no gap, or else those around `base`."""
    with suppress(Undecided):
        every = _Steps(needed, name, allowed, allowed.step, 0)
        around = every.around(base) if holds(needed, {name: base}) else None
        if around and around.greatest - around.least > _WIDE * around.step:
            return around
        period = min(lcm(allowed.step, *_divisors(needed)), _LARGEST_STEP)
        steps = [
            step for step in range(allowed.step, period + 1, allowed.step) if not period % step
        ]
        for step, rest in dict.fromkeys(
            [*((n, 0) for n in steps), *((n, base % n) for n in steps)]
        ):
            if whole := _Steps(needed, name, allowed, step, rest).whole():
                return whole
        return around
    return None


class _Steps:
    """The sizes `rest + count * step`, asked about by their count."""

    def __init__(self, needed: Condition, name: str, allowed: SymbolRange, step: int, rest: int):
        self._name, self._step, self._rest = name, step, rest
        self._met = rewritten(needed, {name: rest + step * symbol(name)})
        self._low, self._high = (
            -((rest - allowed.least) // step),
            (int(allowed.greatest) - rest) // step,
        )

    def _has(self, condition: Condition, low: int, high: int) -> bool:
        counts = SymbolRange.model_construct(min=low, max=high)
        return low <= high and find_sizes(condition, {self._name: counts}) is not None

    def _served(self, low: int, high: int) -> Served:
        return Served(self._rest + low * self._step, self._rest + high * self._step, self._step)

    def whole(self) -> Served | None:
        """From the first that is served to the last, if there are several and no gap."""
        if not self._has(self._met, self._low, self._high):
            return None
        low = first_passing(lambda n: self._has(self._met, self._low, n), self._low - 1, self._high)
        high = first_passing(lambda n: self._has(self._met, n, self._high), self._high + 1, low)
        is_whole = low < high and not self._has(negated(self._met), low, high)
        return self._served(low, high) if is_whole else None

    def around(self, size: int) -> Served:
        here, broken = (size - self._rest) // self._step, negated(self._met)
        low = first_passing(lambda n: not self._has(broken, n, here), self._low - 1, here)
        high = first_passing(lambda n: not self._has(broken, here, n), self._high + 1, here)
        return self._served(low, high)


def _divisors(part: Condition | Dim) -> Iterator[int]:
    if isinstance(part, Comparison):
        yield from _divisors(part.dim)
    elif isinstance(part, tuple):
        yield from (divisor for each in part.parts for divisor in _divisors(each))
    else:
        for call in calls_in(part):
            inner = [divisor for each in call.args for divisor in _divisors(each)]
            yield (call.constant_divisor or 1) * lcm(*inner)


def calls_in(dim: Dim) -> list[Call]:
    return [each for factors, _ in terms_of(dim) for each in factors if isinstance(each, Call)]


def plainer(comparison: Comparison) -> Comparison:
    """`min(T, 512) == T` is `T <= 512`, and `2*A == 2*B` is `A == B`."""
    dim, relation = comparison
    if relation == "==":
        for factors, scale in terms_of(dim):
            call = factors[0] if len(factors) == 1 and abs(scale) == 1 else None
            if isinstance(call, Call) and call.op == "min" and len(call.args) == 2:
                other = symbol(call) - scale * dim
                if other in call.args:
                    return Comparison(sum(call.args) - 2 * other)
    common = gcd(*(scale for _, scale in terms_of(dim))) or 1
    return Comparison(dim // common, relation)


def assertion_text(comparison: Comparison) -> str:
    """As a person would write it: `TOTAL == PAST + SEQ`, `A + B <= 50` or `T % 6 == 4`."""
    dim, relation = comparison
    calls = calls_in(dim)
    if relation == "==" and len(calls) == 1 and (step := calls[0].constant_divisor):
        size = calls[0].args[0]
        if isinstance(rest := size % step - dim, int):
            return f"tract_assert {size} % {step} == {rest}"
    greater = sum(n * prod(map(symbol, factors)) for factors, n in terms_of(dim) if n > 0)
    sides = [greater - dim, greater]
    if relation == "==":
        sides.sort(key=lambda side: (isinstance(side, int), len(terms_of(side)), len(str(side))))
    return f"tract_assert {sides[0]} {'==' if relation == '==' else '<='} {sides[1]}"
