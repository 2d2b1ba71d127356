"""Computes the sizes that the model, the registry and the assertions leave to each symbol."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from remodeler.dims import Dim, DimSyntaxError, Expr, substitute, symbols_of
from remodeler.dims.assertion import Assertion, asserted_symbols, parse_assertion
from remodeler.dims.conditions import Comparison, Condition, holds, rewritten
from remodeler.model.diagnostic import KeyPath
from remodeler.model.dtypes import greatest_count
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted
from remodeler.resolve.scope import Scope

MOST_PAIRS = 200_000  # of an assertion and a listed size, since each pair has to be tried


class Limit(NamedTuple):
    """One statement about a symbol's sizes. The model's own has no path."""

    symbol: str
    sizes: SymbolRange
    path: KeyPath | None
    source: str

    def __str__(self) -> str:
        return f"{self.source} makes it {self.sizes}"


class Claim(NamedTuple):
    """An assertion among the extensions. One of the provider's has no path."""

    text: str
    assertion: Assertion
    path: KeyPath | None


class Limits:
    """Like the scope, this leaves out what is wrong; `clashes` keeps it for the validators."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        own, signature = scope.rules, scope.signature
        defaults = signature.extensions if signature else ()
        self.extensions = defaults if own.extensions is None else own.extensions
        self.rows = own.enumerated_sizes or (signature.enumerated_sizes if signature else ())
        self._zeros = {scope.canonical(n) for row in self.rows for n in row if row[n] == 0}
        self.claims = list(self._claims())
        ranges = (*own.symbols.values(), *(signature.symbols.values() if signature else ()))
        self.pairs = len(self.claims) * (len(self.rows) + sum(len(r.values or ()) for r in ranges))
        if self.pairs > MOST_PAIRS:
            self.claims = []
        self._conditions: dict[Assertion, Condition] = {}
        self.statements: dict[str, list[Limit]] = {}
        self.ranges: dict[str, SymbolRange] = {}
        self.clashes: list[tuple[Limit, Limit]] = []
        for limit in self._declared():
            self._narrow(limit)
        for limit in self._implied():
            # A bound only narrows: it lets in no 0 that nothing declared.
            if limit.symbol not in self.ranges and limit.symbol not in scope.fixed:
                undeclared = SymbolRange(min=int(limit.symbol not in self._zeros))
                self._narrow(Limit(limit.symbol, undeclared, None, "the default"))
            self._narrow(limit)
        self.intervals = {n: self._interval(n) for n in {*scope.symbols, *self.ranges}}

    def simplified(self, dim: Dim | None) -> Dim | None:
        """The dim under the whole plan, with each `min` and `max` that the ranges settle gone."""
        dim = self.scope.resolved(dim)
        try:
            return None if dim is None else self.settled(dim)
        except ZeroDivisionError:
            return None

    def settled(self, dim: Dim) -> Dim:
        return substitute(dim, {}, self.intervals)

    def condition(self, assertion: Assertion) -> Condition:
        """Under the plan; True or False where the ends of the ranges decide it."""
        if assertion not in self._conditions:
            margin = self.scope.resolved(assertion.margin)
            self._conditions[assertion] = margin is not None and rewritten(
                Comparison(margin, assertion.condition.relation), {}, self.intervals
            )
        return self._conditions[assertion]

    def can_hold(self, assertion: Assertion, sizes: dict[str, int] | None = None) -> bool:
        condition = self.condition(assertion)
        if not (sizes and isinstance(condition, Comparison)):
            return condition is not False
        if symbols_of(condition.dim) <= sizes.keys():
            return holds(condition, sizes)
        return rewritten(condition, sizes, self.intervals) is not False

    def remaining_rows(self) -> list[dict[str, int]]:
        return self._remaining_rows

    @cached_property
    def _remaining_rows(self) -> list[dict[str, int]]:
        """The enumerated sizes that the rest of the plan allows, in the symbols that are left."""
        fixed = self.scope.fixed
        rows = [self.canonical_row(row) for row in self.rows]
        return [
            {name: size for name, size in row.items() if name not in fixed}
            for row in rows
            if all(fixed.get(name, size) == size for name, size in row.items())
            and all(self.ranges[n].allows(size) for n, size in row.items() if n in self.ranges)
            and all(self.can_hold(claim.assertion, row) for claim in self.claims)
        ]

    def canonical_row(self, row: dict[str, int]) -> dict[str, int]:
        return {self.scope.canonical(name): size for name, size in row.items()}

    def objection(self, name: str, size: int) -> Limit | None:
        """The first statement that rules this size out."""
        return next((s for s in self.statements.get(name, ()) if not s.sizes.allows(size)), None)

    def _claims(self) -> Iterator[Claim]:
        scope = self.scope
        for i, text in enumerate(self.extensions):
            try:
                assertion = parse_assertion(text)
            except DimSyntaxError:
                continue
            known = all(scope.alias(name) in scope.symbols for name in asserted_symbols(text))
            if assertion and assertion.label is None and (known or scope.signature is None):
                own = scope.rules.extensions is not None
                yield Claim(text, assertion, scope.path("extensions", i) if own else None)

    def _declared(self) -> Iterator[Limit]:
        scope = self.scope
        for name, sizes in scope.rules.symbols.items():
            if not sizes.is_empty:
                yield Limit(scope.canonical(name), sizes, scope.path("symbols", name), "`symbols`")
        if scope.signature:
            for name, sizes in scope.signature.symbols.items():
                yield Limit(scope.canonical(name), sizes, None, "the model")

    def _implied(self) -> Iterator[Limit]:
        scope = self.scope
        for text, assertion, path in self.claims:
            margins = [scope.resolved(margin) for margin in assertion.margins]
            names = symbols_of(margins[0])
            found = [_plain_bound(margin) for margin in margins if len(names) == 1]
            if found and found[0] and found[-1]:
                yield Limit(min(names), found[0].intersect(found[-1]), path, quoted(text))
        for name, binding in scope.bindings.items():
            # A length in int8 would wrap round in silence.
            dtype = scope.inputs[name].dtype if name in scope.inputs else ""
            if (count := greatest_count(dtype)) and scope.axes_of(*binding):
                path = scope.path("inputs", name, "bind_scalar_to_dim_size")
                source = f"the {dtype} of {quoted(name)}"
                sizes = SymbolRange(min=0, max=count)
                yield Limit(scope.canonical(binding.symbol), sizes, path, source)

    def _narrow(self, limit: Limit) -> None:
        earlier = self.statements.setdefault(limit.symbol, [])
        sizes = self.ranges.get(limit.symbol, limit.sizes).intersect(limit.sizes)
        if not sizes.is_empty:
            self.ranges[limit.symbol] = sizes
            earlier.append(limit)
        elif earlier:
            blamed = (e for e in earlier if e.sizes.intersect(limit.sizes).is_empty)
            self.clashes.append((next(blamed, earlier[-1]), limit))

    def _interval(self, name: str) -> tuple[float, float]:
        if name in self.ranges:
            return self.ranges[name].least, self.ranges[name].greatest
        return int(name not in self._zeros), inf


def _plain_bound(margin: Dim | None) -> SymbolRange | None:
    """The sizes at which `scale*SYMBOL + offset` is at least 0; None for any other form."""
    if not isinstance(margin, Expr):
        return None
    terms = dict(margin.terms)
    offset = terms.pop((), 0)
    scale = terms.pop((min(symbols_of(margin)),), None)
    if scale is None or terms:
        return None
    if scale > 0:
        return SymbolRange.model_construct(min=max(-(offset // scale), 0))
    return SymbolRange.model_construct(min=0, max=offset // -scale)
