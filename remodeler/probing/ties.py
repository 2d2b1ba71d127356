"""Conditions on sizes, sorted by how a registry can state them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf

from remodeler.dims import Dim, Sizes, evaluate, name_of, substitute, symbol, symbols_of
from remodeler.dims.conditions import (
    AnyOf,
    Comparison,
    Condition,
    all_of,
    any_of,
    holds,
    rewritten,
    symbols_in_condition,
)
from remodeler.dims.expr import Call, terms_of
from remodeler.dims.rewrite import solve
from remodeler.dims.search import Undecided, find_sizes
from remodeler.model.sizes import SymbolRange


class Ties:
    """Together, its parts imply the conditions that it was made from. All hold at `base`.

    Attributes:
        defined: The symbols that others determine, each as a dim over free symbols.
        own: What is asked of each free symbol alone.
        relations: What is asked of several free symbols together.
    """

    def __init__(self, conditions: Iterable[Condition], base: Sizes) -> None:
        self.base, self.conditions = base, [each for each in conditions if holds(each, base)]
        self.defined: dict[str, Dim] = {}
        for condition in self.conditions:
            self._define(self._chosen(condition))
        self.own: dict[str, Condition] = {n: True for n in base if n not in self.defined}
        self.relations: list[Comparison] = []
        floors = (Comparison(symbol(name) - 1) for name in self.defined if base[name] > 0)
        for condition in dict.fromkeys(map(self._chosen, (*self.conditions, *floors))):
            names = symbols_in_condition(condition)
            if len(names) == 1:
                self.own[min(names)] = all_of([self.own[min(names)], condition])
            elif isinstance(condition, Comparison):
                self.relations.append(condition)

    def including(self, *conditions: Condition) -> Ties:
        return Ties([*self.conditions, *conditions], self.base)

    def equals(self, name: str) -> list[str]:
        """A free symbol, and those that are the same size."""
        return [name, *(other for other, dim in self.defined.items() if name_of(dim) == name)]

    def completed(
        self,
        changes: Sizes,
        also: Condition = True,
        ranges: Mapping[str, SymbolRange] | None = None,
    ) -> Sizes:
        """All sizes, with the other symbols moved from the base only as far as the ties ask."""
        near = self.base | changes
        with suppress(ZeroDivisionError):
            near |= {name: evaluate(dim, near) for name, dim in self.defined.items()} | changes
        equalities = (Comparison(symbol(n) - dim, "==") for n, dim in self.defined.items())
        joint = all_of([also, *equalities, *self.relations])
        if holds(joint, near):
            return near
        others = (condition for name, condition in self.own.items() if name not in changes)
        allowed = {name: (ranges or {}).get(name, SymbolRange()) for name in near}
        allowed |= {name: SymbolRange(values=(size,)) for name, size in changes.items()}
        with suppress(Undecided):
            return find_sizes(all_of([joint, *others]), allowed, near) or near
        return near

    def _chosen(self, condition: Condition) -> Condition:
        """Over free symbols. A registry has no "or" for several, so the base's way is taken."""
        if isinstance(condition, Comparison):
            ranges = {name: (min(size, 1), inf) for name, size in self.base.items()}
            with suppress(ZeroDivisionError):
                dim = substitute(condition.dim, self.defined, ranges)
                return rewritten(_plainer(Comparison(dim, condition.relation)), {}, ranges)
        if isinstance(condition, bool | Comparison):
            return True
        parts = [self._chosen(part) for part in condition.parts]
        whole = (any_of if isinstance(condition, AnyOf) else all_of)(parts)
        if isinstance(whole, AnyOf) and len(symbols_in_condition(whole)) > 1:
            return next((part for part in whole.parts if holds(part, self.base)), True)
        return whole

    def _define(self, condition: Condition) -> None:
        if not isinstance(condition, Comparison) or condition.relation != "==":
            return
        names = [name for name in reversed(self.base) if name in symbols_of(condition.dim)]
        solved = [(name, solve(condition.dim, name, 0)) for name in names if len(names) > 1]
        for name, value in solved:
            # `TOTAL = PAST + 1` leaves every PAST free, and `PAST = TOTAL - 1` would not.
            is_sum = value is not None and all(scale > 0 for _, scale in terms_of(value))
            if value is not None and is_sum and substitute(condition.dim, {name: value}) == 0:
                self.defined = {n: substitute(d, {name: value}) for n, d in self.defined.items()}
                self.defined[name] = value
                return


def _plainer(comparison: Comparison) -> Comparison:
    """`min(T, 512) == T` is `T <= 512`."""
    for factors, scale in terms_of(comparison.dim) if comparison.relation == "==" else ():
        call = factors[0] if len(factors) == 1 and abs(scale) == 1 else None
        if isinstance(call, Call) and call.op == "min" and len(call.args) == 2:
            other = symbol(call) - scale * comparison.dim
            if other in call.args:
                return Comparison(sum(call.args) - 2 * other)
    return comparison


def without_broadcasts(
    conditions: Iterable[Condition],
    given: Condition,
    ranges: Mapping[str, SymbolRange],
    near: Sizes,
) -> Sizes | None:
    """Sizes that meet the conditions, where they can with no axis stretched from 1."""
    conditions = list(conditions)
    with suppress(Undecided):
        whole = all_of([given, *conditions])
        found = find_sizes(whole, ranges, near)
        for choice in (each for each in conditions if found and isinstance(each, AnyOf)):
            first, *others = symbols_in_condition(choice)
            if not others and ranges[first].default is not None:
                continue  # the user's own choice
            stricter = all_of([whole, choice.parts[0]])
            if found and holds(stricter, found):
                whole = stricter
            elif (sizes := find_sizes(stricter, ranges, near)) is not None:
                whole, found = stricter, sizes
        return found
    return None
