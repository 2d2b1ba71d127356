"""Narrows a contract to the sizes at which the source runs."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from remodeler.contracts.contract import sizes_text
from remodeler.dims import symbol
from remodeler.dims.conditions import (
    AnyOf,
    Comparison,
    Condition,
    all_of,
    holds,
    negated,
    parts_of,
    symbols_in_condition,
)
from remodeler.dims.search import Undecided, first_passing
from remodeler.model.frozen import FrozenDict
from remodeler.model.plan import SubnetPlan
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.schema.writer import under_variant
from remodeler.search.printer import registry_lines
from remodeler.search.ranges import assertion_text, calls_in, plainer, served_sizes
from remodeler.search.runs import LARGEST_SIZE, Need
from remodeler.verification.equal_symbols import equal_symbols, is_equal_pair, with_symbols_joined
from remodeler.verification.sampler import Sampler

_UNREAL = 10**9  # exporters write such a size for "to the end"

_log = logging.getLogger(__name__)


class Narrowing:
    """Narrows the sampler's contract by each need that a range or an assertion can state.

    `frozen` has the symbols that are left with one size, each with the need that does it.
    """

    def __init__(self, sampler: Sampler, *, may_run: bool = True, states_all: bool = False) -> None:
        self._sampler, self.before = sampler, sampler.plan
        self._may_run, self._states_all = may_run, states_all
        self.needs: list[Need] = []
        self.frozen: dict[str, Need] = {}
        self._reasons: dict[str, None] = {}

    def add(self, needs: Iterable[Need], *, reason: str | None = None) -> None:
        """With a `reason`, the source takes the sizes, and an artifact cannot be trusted there."""
        sampler = self._sampler
        fresh = [n._replace(condition=part) for n in needs for part in parts_of(n.condition)]
        sampler.learn(*(need.condition for need in fresh))
        fresh = [n for n in fresh if reason or max(n.refused.values(), default=0) < _UNREAL]
        self.needs += fresh
        for name in list(sampler.dynamic):
            own = [n for n in self.needs if symbols_in_condition(n.condition) == {name}]
            broken = next((need for need in own if need in fresh and self._is_open(need)), None)
            if broken and self._narrow(name, own):
                self._reasons[reason or _refusal_text(broken, name)] = None
        for need in fresh:
            relation = self._relation(need.condition)
            if relation and self._is_open(need) and not is_equal_pair(relation):
                self._assert(relation)
                self._reasons[reason or _refusal_text(need)] = None

    def _narrow(self, name: str, needs: list[Need]) -> bool:
        sampler, needed = self._sampler, all_of(need.condition for need in needs)
        if listed := sampler.contract.ranges[name].values:
            self._use(
                name, SymbolRange(values=tuple(n for n in listed if holds(needed, {name: n})))
            )
            return True
        if not (served := served_sizes(needed, name, sampler.ranges[name], sampler.base[name])):
            return False
        if served.least == served.greatest:
            self.frozen[name] = next(filter(self._is_open, needs))
        self._use(name, served.range)
        if remainder := served.remainder(name):
            self._assert(remainder)
        return True

    def _relation(self, condition: Condition) -> Comparison | None:
        """The assertion that states a need of several symbols. A registry has no "or"."""
        base, chosen = self._sampler.base, condition
        if isinstance(condition, AnyOf):
            # Equalities alone are a broadcast, of which the first run's way is taken.
            relations = {getattr(part, "relation", None) for part in condition.parts}
            if self._states_all or relations == {"=="}:
                chosen = next((part for part in condition.parts if holds(part, base)), chosen)
        if not isinstance(chosen, Comparison) or chosen.relation == "!=":
            return None
        relation = plainer(chosen)
        calls = calls_in(relation.dim)
        is_plain = self._states_all or (len(calls) < 2 and all(c.constant_divisor for c in calls))
        return relation if is_plain and len(symbols_in_condition(relation)) > 1 else None

    def _assert(self, relation: Comparison) -> None:
        sampler = self._sampler
        if self._can_break(relation):
            self._update(extensions=(*sampler.plan.final.extensions, assertion_text(relation)))
        if relation.relation != ">=":
            return
        for name in sorted(symbols_in_condition(relation)):
            top = int(sampler.ranges[name].greatest)  # `PAST + SEQ <= 1024` bounds each of them

            def is_reached(size: int, name: str = name) -> bool:
                return self._can_break(Comparison(size - 1 - symbol(name)))

            if not is_reached(top) and is_reached(sampler.base[name]):
                end = first_passing(is_reached, top, sampler.base[name])
                if end < LARGEST_SIZE // 2:
                    self._use(
                        name, sampler.contract.ranges[name].intersect(SymbolRange(min=0, max=end))
                    )

    def _is_open(self, need: Need) -> bool:
        return self._can_break(need.condition)

    def _can_break(self, condition: Condition) -> bool:
        with suppress(Undecided):
            return self._sampler.find(negated(condition)) is not None
        return False

    def _use(self, name: str, sizes: SymbolRange) -> None:
        final, before = self._sampler.plan.final, self._sampler.contract.ranges[name]
        rows = tuple(r for r in final.enumerated_sizes if sizes.allows(r.get(name, sizes.least)))
        default = before.default if before.default and sizes.allows(before.default) else None
        symbols = dict(final.symbols)
        if not (rows and name in rows[0]):
            symbols[name] = sizes.model_copy(update={"default": default})
        self._update(symbols=FrozenDict(symbols), enumerated_sizes=rows)

    def _update(self, **changes: object) -> None:
        plan = self._sampler.plan
        self._sampler.use(plan.model_copy(update={"final": plan.final.model_copy(update=changes)}))

    @property
    def unstated(self) -> list[Need]:
        """The needs that the contract lets callers break."""
        return list(filter(self._is_open, {n.condition: n for n in self.needs}.values()))

    def equal_symbols(self) -> dict[str, str]:
        """By each symbol that is to go, the one that it must equal."""
        spares_broadcasts = not self._states_all
        return equal_symbols(self._sampler, self.needs, self._may_run, spares_broadcasts)

    def joined(self, kept: Mapping[str, str]) -> SubnetPlan:
        """The plan in which they are one."""
        need = next(
            n
            for n in self.needs
            if len(symbols_in_condition(n.condition) & {*kept, *kept.values()}) > 1
        )
        told = f"symbols that must be equal are one in the contract, since {_refusal_text(need)}"
        plan = with_symbols_joined(self.before, kept)
        if kept.keys() & self.before.final.symbols.keys():
            told += f". Remove the range of {listing(kept)}"
        self._warn(self._with_lines(told, registry_lines(self.before, plan.final, kept)))
        return plan

    def warn(self) -> None:
        if self._reasons:
            told = f"the contract is narrowed, since {', and '.join(self._reasons)}"
            self._warn(
                self._with_lines(told, registry_lines(self.before, self._sampler.plan.final))
            )
        for need in self.unstated[:1]:
            told = f"the contract allows {sizes_text(need.refused)}, which the source refuses"
            self._warn(f"{told} ({need.cause}); `remodeler probe` prints lines that rule it out")

    def _with_lines(self, told: str, lines: Iterator[str]) -> str:
        pasted = under_variant(self.before.final.name, list(lines), is_first=True)
        return "\n".join([f"{told}. To state that in the registry:", *pasted])

    def _warn(self, warning: str) -> None:
        _log.warning("%s: %s", quoted(self.before.final.name), warning)


def _refusal_text(need: Need, name: str | None = None) -> str:
    if name and holds(need.condition, need.refused):  # the same op refused another symbol
        return f"it has the same need of {name}"
    sizes = {name: need.refused[name]} if name else need.refused
    return f"the source refuses {sizes_text(sizes)} ({need.cause})"
