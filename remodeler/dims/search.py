"""The one search for sizes that meet a condition: it finds them, or shows that there are none.

It splits the sizes into cases until bounds decide each. A case of `T` is `offset + scale*T`, so
that splitting by remainder makes divisions exact, and an endless range has few cases.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import gcd, inf
from typing import NamedTuple, Protocol

from remodeler.dims.bounds import Interval, bounds
from remodeler.dims.conditions import (
    AllOf,
    AnyOf,
    Comparison,
    Condition,
    all_of,
    any_of,
    holds,
    negated,
    parts_of,
    rewritten,
    symbols_in_condition,
)
from remodeler.dims.expr import Call, Dim, Expr, Sizes, symbol, symbols_of, terms_of
from remodeler.dims.rewrite import evaluate, solve, substitute

EFFORT = 20_000  # how many comparisons one search may rewrite, beyond those that it was given
_DEEPEST = 200
_MOST_REMAINDERS = 64


class Undecided(Exception):
    """The search found no sizes within its effort, and could not rule them out."""


class Allowed(Protocol):
    """The sizes of one symbol, as `SymbolRange` has them."""

    @property
    def least(self) -> int: ...
    @property
    def greatest(self) -> float: ...
    @property
    def step(self) -> int: ...
    @property
    def values(self) -> tuple[int, ...] | None: ...
    def nearest(self, size: int) -> int: ...


def first_passing(passes: Callable[[int], bool], failing: int, passing: int) -> int:
    """By bisection, the number nearest to `failing` that passes. Either end may be the greater."""
    while abs(passing - failing) > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes(middle) else (middle, passing)
    return passing


def find_sizes(
    condition: Condition,
    ranges: Mapping[str, Allowed],
    near: Mapping[str, int] | None = None,
    effort: int = EFFORT,
) -> Sizes | None:
    """Sizes for all symbols of `ranges`, close to `near`; None only where there can be none."""
    wish = {name: own.nearest((near or {}).get(name, 0)) for name, own in ranges.items()}
    if holds(condition, wish):
        return wish
    own = {name: ranges[name] for name in symbols_in_condition(condition)}
    listed = {name: sorted(set(r.values)) for name, r in own.items() if r.values is not None}
    steps = {name: r.step for name, r in own.items() if name not in listed}
    box = {name: (r.least, r.greatest) for name, r in own.items()}
    box |= {n: (own[n].least // k, _quotient(own[n].greatest, k)) for n, k in steps.items()}
    scaled = {name: step * symbol(name) for name, step in steps.items()}
    start = {name: wish[name] // steps.get(name, 1) for name in own}
    search = _Search(listed, effort + 8 * _size(condition) + 4 * sum(map(len, listed.values())))
    found = search.case(_Case(condition, box, start), scaled, 0)
    return None if found is None else wish | found


class _Case(NamedTuple):
    condition: Condition
    box: Mapping[str, Interval]
    wish: Sizes


_Split = Iterator[tuple[_Case, Mapping[str, Dim]]]  # each case, and what to put for its symbols


@dataclass
class _Search:
    listed: Mapping[str, list[int]]
    effort: int

    def case(self, case: _Case, values: Mapping[str, Dim], depth: int) -> Sizes | None:
        self.effort -= _size(case.condition)
        if self.effort < 0 or depth > _DEEPEST:
            raise Undecided
        if any(low > high for low, high in case.box.values()):
            return None
        wish = {n: int(min(max(case.wish[n], low), high)) for n, (low, high) in case.box.items()}
        condition = rewritten(case.condition, values, case.box)
        found = self._solved(_Case(condition, case.box, wish), depth)
        if found is None:
            return None
        return found | {name: evaluate(dim, found) for name, dim in values.items()}

    def _solved(self, case: _Case, depth: int) -> Sizes | None:
        if case.condition is False:
            return None
        if holds(case.condition, case.wish):
            return case.wish
        groups = _independent(case.condition)
        if len(groups) == 1:
            try:
                return self._first(self._cases(case), depth)
            except Undecided:
                # Products and remainders of symbols defy bounds, and often hold at a size of 1.
                least = {name: int(low) for name, (low, _) in case.box.items()}
                ends = [*(case.wish | {name: least[name]} for name in least), least]
                if depth or not (found := [s for s in ends if holds(case.condition, s)]):
                    raise
                return found[0]
        joined, is_undecided = dict(case.wish), False
        for names, part in groups:
            own = _Case(part, {n: case.box[n] for n in names}, {n: case.wish[n] for n in names})
            try:
                if (sizes := self._solved(own, depth)) is None:
                    return None
                joined |= sizes
            except Undecided:
                is_undecided = True  # a later group may still be impossible
        if is_undecided:
            raise Undecided
        return joined

    def _first(self, cases: _Split, depth: int) -> Sizes | None:
        is_undecided = False
        for case, values in cases:
            try:
                if (found := self.case(case, values, depth + 1)) is not None:
                    return found
            except Undecided:
                if self.effort < 0:
                    raise
                is_undecided = True
        if is_undecided:
            raise Undecided
        return None

    def _cases(self, case: _Case) -> _Split:
        condition, box, _ = case
        parts = parts_of(condition)
        plain = [part for part in parts if isinstance(part, Comparison)]
        if _contradict(plain, case):
            return iter(())
        if (simpler := _propagated(parts, plain)) != condition:
            return iter([(case._replace(condition=simpler), {})])
        if tighter := self._tightened(plain, box):
            return iter([(case._replace(box={**box, **tighter}), {})])
        names = sorted(symbols_in_condition(condition))
        if name := next((n for n in names if n in self.listed), None):
            return self._each_value(case, name)
        if fixed := {n: int(box[n][0]) for n in names if box[n][0] == box[n][1]}:
            return iter([(case, fixed)])
        for dim in (part.dim for part in plain if part.relation == "=="):
            for name in sorted(symbols_of(dim), reverse=True):
                value = solve(dim, name, 0)
                if value is not None and substitute(dim, {name: value}) == 0:
                    return iter([_eliminated(case, name, value)])
        failing = [part for part in parts if not holds(part, case.wish)]
        if not any(isinstance(part, Comparison) for part in failing):
            return _each_alternative(case, min(failing, key=_size))
        dims = [part.dim for part in (*failing, *plain) if isinstance(part, Comparison)]
        for name, divisor in (found for dim in dims for found in _divisions(dim)):
            factor = next((k for k in range(2, _MOST_REMAINDERS) if divisor % k == 0), None)
            if factor and box[name][1] - box[name][0] > factor:
                return _each_remainder(case, name, factor)
        # Finite ranges first, since their cases come to an end.
        return _halves(case, min(sorted(symbols_of(dims[0])), key=lambda n: _width(box[n])))

    def _tightened(
        self, comparisons: list[Comparison], box: Mapping[str, Interval]
    ) -> dict[str, Interval]:
        """The ranges that plain bounds of one symbol narrow."""
        found: dict[str, Interval] = {}
        for dim, relation in comparisons:
            terms = dict(terms_of(dim))
            offset = terms.pop((), 0)
            (name, *others), scale = next(iter(terms.items()))
            if relation == ">=" and len(terms) == 1 and not others and not isinstance(name, Call):
                low, high = found.get(name, box[name])
                if scale > 0:
                    found[name] = max(low, -(offset // scale)), high
                else:
                    found[name] = low, min(high, offset // -scale)
        return {n: ends for n, ends in found.items() if ends != box[n] and n not in self.listed}

    def _each_value(self, case: _Case, name: str) -> _Split:
        for value in sorted(self.listed[name], key=lambda v: abs(v - case.wish[name])):
            yield case, {name: value}


def _eliminated(case: _Case, name: str, value: Dim) -> tuple[_Case, Mapping[str, Dim]]:
    low, high = case.box[name]
    ends = [
        Comparison(symbol(name) - int(low)),
        high == inf or Comparison(int(high) - symbol(name)),
    ]
    return case._replace(condition=all_of([case.condition, *ends])), {name: value}


def _each_alternative(case: _Case, choice: Condition) -> _Split:
    assert isinstance(choice, AnyOf)
    others = [part for part in parts_of(case.condition) if part != choice]
    for alternative in choice.parts:
        yield case._replace(condition=all_of([alternative, *others])), {}


def _each_remainder(case: _Case, name: str, by: int) -> _Split:
    (low, high), wish = case.box[name], case.wish[name]
    for rest in ((wish + i) % by for i in range(by)):
        ends = -((rest - int(low)) // by), _quotient(high - rest, by)
        near = case.wish | {name: -((rest - wish) // by)}
        yield (
            _Case(case.condition, {**case.box, name: ends}, near),
            {name: by * symbol(name) + rest},
        )


def _halves(case: _Case, name: str) -> _Split:
    (low, high), wish = case.box[name], case.wish[name]
    if low < wish < high:
        pieces = [(wish, wish), (wish + 1, high), (low, wish - 1)]
    else:
        middle = (low + high) // 2 if high < inf else 4 * low + 8
        pieces = [(low, middle), (middle + 1, high)][:: 1 if wish <= middle else -1]
    for piece in pieces:
        yield case._replace(box={**case.box, name: piece}), {}


def _propagated(parts: tuple[Condition, ...], plain: list[Comparison]) -> Condition:
    """Without the alternatives that a plain comparison denies, which bounds may never show."""
    choices = any(isinstance(part, AnyOf) for part in parts)
    denied = set(map(negated, plain)) if choices else set()
    return all_of(
        any_of(each for each in part.parts if each not in denied)
        if isinstance(part, AnyOf)
        else part
        for part in parts
    )


def _contradict(comparisons: list[Comparison], case: _Case) -> bool:
    """What splitting would never show: `A >= B` beside `B > A`, or `2*A == 2*B + 1`."""
    known: dict[Dim, float] = {}  # the least value of each sum of terms
    for dim, relation in comparisons:
        offset = dict(terms_of(dim)).get((), 0)
        scale = gcd(*(c for m, c in terms_of(dim) if m))
        if relation == "==" and offset % scale:
            return True
        for sign in {">=": [1], "==": [1, -1], "!=": []}[relation]:
            terms = sign * (dim - offset)
            known[terms] = max(known.get(terms, -inf), -sign * offset)
            if scale > 1:
                terms //= scale
                known[terms] = max(known.get(terms, -inf), -(sign * offset // scale))
    if any(low + known.get(-terms, -inf) > 0 for terms, low in known.items()):
        return True
    for dim in (part.dim for part in comparisons if part.relation == "!="):
        offset = dict(terms_of(dim)).get((), 0)
        if known.get(dim - offset) == -offset and known.get(offset - dim) == offset:
            return True
    few = [part.dim for part in comparisons if part.relation == ">="][:8]
    sums = (a + b for i, a in enumerate(few) for b in few[:i])
    # Bounds are expensive, and a sum that reaches 0 at the wished sizes needs none.
    return any(not holds(Comparison(s), case.wish) and bounds(s, case.box)[1] < 0 for s in sums)


def _divisions(dim: Dim) -> Iterator[tuple[str, int]]:
    """Symbols that are divided by a number, the innermost first."""
    for monomial, _ in terms_of(dim):
        for call in (factor for factor in monomial if isinstance(factor, Call)):
            for argument in call.args:
                yield from _divisions(argument)
            if (divisor := call.constant_divisor) and isinstance(call.args[0], Expr):
                for product, scale in call.args[0].terms:
                    plain = (factor for factor in product if not isinstance(factor, Call))
                    yield from ((name, divisor // gcd(divisor, scale)) for name in plain)


def _independent(condition: Condition) -> list[tuple[set[str], Condition]]:
    """The condition in parts that share no symbol."""
    group_of: dict[str, tuple[set[str], list[Condition]]] = {}
    for part in parts_of(condition):
        names = symbols_in_condition(part)
        joined = {id(g): g for name in sorted(names) if (g := group_of.get(name))}
        group, *others = sorted(joined.values(), key=lambda g: -len(g[1])) or [(set(), [])]
        fresh = names.union(*(other[0] for other in others))
        group[0].update(fresh)
        group[1].extend([*(each for other in others for each in other[1]), part])
        group_of.update(dict.fromkeys(sorted(fresh), group))
    groups = {id(group): group for group in group_of.values()}
    return [(names, all_of(parts)) for names, parts in groups.values()]


def _size(condition: Condition) -> int:
    return sum(map(_size, condition.parts)) if isinstance(condition, AllOf | AnyOf) else 1


def _width(interval: Interval) -> tuple[float, float]:
    return interval[1] - interval[0], interval[0]


def _quotient(end: float, by: int) -> float:
    return end if end == inf else end // by
