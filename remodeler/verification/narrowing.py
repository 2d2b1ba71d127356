"""A contract promises only what the source serves."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import lcm

from remodeler.contracts.contract import sizes_text
from remodeler.dims import Dim, name_of, symbol, symbols_of
from remodeler.dims.conditions import (
    Comparison,
    Condition,
    all_of,
    holds,
    negated,
    parts_of,
    symbols_in_condition,
)
from remodeler.dims.expr import Call, terms_of
from remodeler.dims.search import Undecided, find_sizes, first_passing
from remodeler.model.errors import VerificationError
from remodeler.model.frozen import FrozenDict
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted
from remodeler.schema.writing import key_line, under_variant
from remodeler.verification.equal_symbols import equal_symbols
from remodeler.verification.regions import Need
from remodeler.verification.sampling import LARGEST_SIZE, Sampler, without_broadcasts

_LARGEST_STEP = 2**16
_UNREAL = 10**9  # exporters write such a size for "to the end"

_log = logging.getLogger(__name__)


class Narrowing:
    """Narrows the sampler's contract by each need that a range can state."""

    def __init__(self, sampler: Sampler, may_run: bool = True) -> None:
        self._sampler, self._before, self._may_run = sampler, sampler.contract, may_run
        self._needs: list[Need] = []
        self._unsure: list[Need] = []
        self._reasons: dict[str, None] = {}

    def add(self, needs: Iterable[Need], *, reason: str | None = None) -> None:
        sampler = self._sampler
        fresh = [
            need._replace(condition=part) for need in needs for part in parts_of(need.condition)
        ]
        self._needs += (n for n in fresh if reason or max(n.refused.values(), default=0) < _UNREAL)
        sampler.servable = all_of([sampler.servable, *(need.condition for need in fresh)])
        for name in list(sampler.dynamic):
            own = [n for n in self._needs if symbols_in_condition(n.condition) == {name}]
            if broken := next((need for need in own if self._is_open(need)), None):
                sizes = _served_range(all_of(n.condition for n in own), name, sampler.ranges[name])
                told = f"the source refuses {name}={broken.refused[name]} ({broken.cause})"
                if holds(broken.condition, broken.refused):  # the same op refused another symbol
                    told = f"it has the same need of {name}"
                if sizes.least >= sizes.greatest and not sampler.contract.ranges[name].values:
                    raise VerificationError(
                        f"{quoted(name)} could be compared at one size only, since {told}; pin it "
                        "with `eval_symbols`, state its sizes in `symbols`, or supply valid inputs"
                    )
                if self._use(name, sizes):
                    self._reasons[reason or told] = None

    def impose(self, need: Need) -> None:
        """For sizes that the source takes, and that an artifact cannot be trusted with."""
        self.add([need], reason=need.cause)
        if self._is_open(need) and isinstance(need.condition, Comparison):
            extensions = (*self._sampler.plan.final.extensions, _assertion(need.condition))
            self._update(extensions=extensions)
            self._reasons[need.cause] = None

    def equal_symbols(self) -> dict[str, str]:
        """Those that the needs so far make one. Each is logged, with its cause."""
        needs = [n for n in self._needs if len(symbols_in_condition(n.condition)) > 1]
        kept = equal_symbols(self._sampler, needs, may_run=self._may_run)
        if kept:
            plan = self._sampler.plan
            need = next(n for n in needs if symbols_in_condition(n.condition) & kept.keys())
            groups = {new: [old for old in kept if kept[old] == new] for new in kept.values()}
            lines = [key_line(plan.raw.name, ""), f"  renamed_symbols: {_flow(groups)}"]
            _log.warning(
                "%s: symbols that must be equal are one in the contract, since the source refuses "
                "%s (%s). To state that in the registry:\n%s",
                quoted(plan.final.name),
                sizes_text(need.refused),
                need.cause,
                "\n".join(lines),
            )
        return kept

    def mention(self, needs: Iterable[Need]) -> None:
        """For refusals that may be those of a made-up setting, and not of the sizes."""
        self._unsure += needs

    def _is_open(self, need: Need) -> bool:
        try:
            return self._sampler.find(negated(need.condition)) is not None
        except Undecided:
            return False

    def _use(self, name: str, sizes: SymbolRange) -> bool:
        plan, before = self._sampler.plan, self._sampler.contract.ranges[name]
        if sizes.covers(self._sampler.ranges[name]):
            return False
        rows = tuple(
            row for row in plan.final.enumerated_sizes if sizes.allows(row.get(name, sizes.least))
        )
        default = before.default if before.default and sizes.allows(before.default) else None
        symbols = dict(plan.final.symbols)
        if not (rows and name in rows[0]):
            symbols[name] = sizes.model_copy(update={"default": default})
        self._update(symbols=FrozenDict(symbols), enumerated_sizes=rows)
        return True

    def _update(self, **changes: object) -> None:
        plan = self._sampler.plan
        self._sampler.use(plan.model_copy(update={"final": plan.final.model_copy(update=changes)}))

    @property
    def unstated(self) -> list[Need]:
        """The needs that the contract lets callers break."""
        return [
            need for need in {n.condition: n for n in self._needs}.values() if self._is_open(need)
        ]

    def warn(self) -> None:
        for warning in self._warnings():
            _log.warning("%s: %s", quoted(self._before.signature.name), warning)

    def _warnings(self) -> Iterator[str]:
        final, before = self._sampler.plan.final, self._before.signature
        if self._reasons:
            lines = [
                f"    {name}: {_flow(_as_typed(sizes))}"
                for name, sizes in final.symbols.items()
                if sizes != before.symbols.get(name)
            ]
            lines[:0] = ["  symbols:"] * bool(lines)
            if final.enumerated_sizes != before.enumerated_sizes:
                lines.append(
                    f"  enumerated_sizes: [{', '.join(map(_flow, final.enumerated_sizes))}]"
                )
            if final.extensions != before.extensions:
                lines.append(f"  extensions: {json.dumps(final.extensions)}")
            told = f"the contract is narrowed, since {', and '.join(self._reasons)}"
            subnet = self._sampler.plan.raw.name
            lines = under_variant(final.name, [key_line(subnet, ""), *lines], is_first=True)
            yield "\n".join([f"{told}. To state that in the registry:", *lines])
        for need in self._unsure[:1]:
            yield (
                f"with made-up settings, the source refuses {sizes_text(need.refused)} "
                f"({need.cause}); `--input` or `constant` gives it real ones"
            )
        if left := self.unstated:
            refused, cause = sizes_text(left[0].refused), left[0].cause
            told = f"the contract allows {refused}, which the source refuses ({cause})"
            yield f"{told}; {_remedy(left)}"


def _served_range(needed: Condition, name: str, allowed: SymbolRange) -> SymbolRange:
    """The widest range within `allowed` that meets the need, or else the least that holds all."""
    if allowed.values is not None:
        return SymbolRange(values=tuple(v for v in allowed.values if holds(needed, {name: v})))

    def has(condition: Condition, least: int, greatest: int, step: int) -> bool:
        sizes = SymbolRange.model_construct(min=least, max=greatest, multiple_of=step)
        return not sizes.is_empty and find_sizes(condition, {name: sizes}) is not None

    def ends(step: int) -> tuple[int, int]:
        low, high = allowed.least, int(allowed.greatest)
        least = first_passing(lambda size: has(needed, low, size, step), low - 1, high)
        return least, first_passing(lambda size: has(needed, size, high, step), high + 1, least)

    def as_range(least: int, greatest: int, step: int) -> SymbolRange:
        is_endless = greatest + step > LARGEST_SIZE
        return SymbolRange(
            min=least,
            max=None if is_endless else greatest,
            multiple_of=step if step > 1 else None,
        )

    period = min(lcm(allowed.step, *_divisors(needed)), _LARGEST_STEP)
    with suppress(Undecided):
        for step in (k for k in range(allowed.step, period + 1, allowed.step) if period % k == 0):
            least, greatest = ends(step)
            if least < greatest and not has(negated(needed), least, greatest, step):
                return as_range(least, greatest, step)
        least, greatest = ends(allowed.step)
        is_endless = greatest + period > LARGEST_SIZE
        return as_range(least, LARGEST_SIZE if is_endless else greatest, allowed.step)
    return allowed


def _divisors(part: Condition | Dim) -> Iterator[int]:
    if isinstance(part, Comparison):
        yield from _divisors(part.dim)
    elif isinstance(part, tuple):
        yield from (divisor for each in part.parts for divisor in _divisors(each))
    else:
        for call in (f for monomial, _ in terms_of(part) for f in monomial if isinstance(f, Call)):
            inner = [divisor for each in call.args for divisor in _divisors(each)]
            yield (call.constant_divisor or 1) * lcm(*inner)


def _remedy(needs: Sequence[Need]) -> str:
    first = without_broadcasts(needs[0].condition)
    if pair := _equal_pair(first):
        return f"`renamed_symbols: {{{pair[0]}: [{pair[1]}]}}` makes them one symbol"
    if isinstance(first, Comparison) and first.relation != "!=":
        return f'`extensions: ["{_assertion(first)}"]` states what it needs'
    return "`remodeler probe` finds the sizes that it takes"


def _assertion(condition: Comparison) -> str:
    return f"tract_assert {condition.dim} {condition.relation} 0".replace("//", "/")


def _equal_pair(condition: Condition) -> list[str]:
    if not isinstance(condition, Comparison) or condition.relation != "==":
        return []
    names = sorted(symbols_of(condition.dim))
    is_pair = len(names) == 2 and any(
        name_of(sign * condition.dim + symbol(names[1])) == names[0] for sign in (1, -1)
    )
    return names if is_pair else []


def _as_typed(sizes: SymbolRange) -> dict[str, object]:
    return sizes.model_dump(exclude_none=True, exclude={"min"} if sizes.min == 1 else None)


def _flow(mapping: Mapping[str, object]) -> str:
    return json.dumps(mapping).replace('"', "")
