"""`check --model` tests whether the model runs at the sizes that a registry promises."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import inf

from remodeler.appliers.binding import bind
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.dims import Sizes
from remodeler.dims.conditions import all_of, holds, negated, parts_of, symbols_in_condition
from remodeler.dims.search import Undecided, find_sizes
from remodeler.model.budget import Budget
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, warning
from remodeler.model.errors import CannotCompare
from remodeler.model.plan import SubnetPlan
from remodeler.model.registry import Registry, SubnetRules
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.pipeline.probe import Probe
from remodeler.resolve.limits import Limits
from remodeler.resolve.scope import Scope
from remodeler.resolve.subnet import Resolved
from remodeler.resolve.variants import variants_of
from remodeler.search.goals import spread
from remodeler.search.runs import fixed_at
from remodeler.validators.subject import Subject
from remodeler.validators.variants import told_once
from remodeler.verification.subjects import Source

_log = logging.getLogger(__name__)

_HELP = "`remodeler probe MODEL` prints the sizes that it takes"


def unserved(
    registry: Registry, signatures: list[SubnetSignature], sources: Mapping[str, object]
) -> Iterator[Diagnostic]:
    """For a valid registry."""
    for raw in signatures:
        rules, source = registry.subnets.get(raw.name) or SubnetRules(), sources[raw.name]
        boundaries = [Resolved(raw.name, rules, raw, variant) for variant in variants_of(rules)]
        told = {each.final.name: list(_unserved(each, source)) for each in boundaries}
        yield from told_once(told) if rules.variants else told[raw.name]


def _unserved(resolved: Resolved, source: object) -> Iterator[Diagnostic]:
    limits, plan = resolved.limits, resolved.plan
    if not (limits.ranges or limits.rows or limits.scope.fixed):
        return
    if not isinstance(source, Source):
        name = quoted(plan.final.name)
        _log.warning("%s cannot be run from here, so its ranges were not tried", name)
        return
    try:
        probe = Probe(plan, source, Budget(), is_thorough=False)
    except CannotCompare as refusal:
        found = [_never_runs(limits.scope, plan.raw, source, str(refusal))]
    else:
        found = list(_Promises(plan, limits, probe).broken())
    yield from Subject(resolved).as_written(found)


def _never_runs(scope: Scope, raw: SubnetSignature, source: Source, cause: str) -> Diagnostic:
    """A pin is to blame only where the model runs without the registry."""
    fixings = sorted((found[0] for found in scope.fixings.values()), key=lambda f: f.is_collapse)
    with suppress(CannotCompare):
        if fixings:
            free = Probe(bind(None, [raw])[raw.name], source, Budget(), is_thorough=False).sampler
            pins = {n: scope.fixed.get(scope.canonical(n)) for n in scope.raw_symbols}
            refused = {
                scope.canonical(name)
                for name, size in pins.items()
                if size is not None and name in free.ranges and not free.served_at({name: size})
            }
            blamed = next((f for f in fixings if scope.alias(f.symbol) in refused), fixings[0])
            message = f"with {sizes_text(scope.fixed)}, {cause}"
            return error("unserved-size", blamed.path, message, _HELP)
    return warning("untried-size", scope.path(), f"no size was tried: {cause}", _HELP, on_key=True)


class _Promises:
    """`probe` has found what the model takes, whatever the registry says."""

    def __init__(self, plan: SubnetPlan, limits: Limits, probe: Probe) -> None:
        self.plan, self.limits, self.sampler = plan, limits, probe.sampler
        self.contract, self.needs = Contract(plan.final), probe.narrowing.needs

    def broken(self) -> Iterator[Diagnostic]:
        scope, rows = self.limits.scope, self.contract.rows
        written = [self.limits.canonical_row(row) for row in scope.rules.enumerated_sizes]
        for row in (rows[i] for i in spread(range(len(rows)))):
            place = next((i for i, each in enumerate(written) if row.items() <= each.items()), None)
            if place is not None and (
                found := self._try(row, scope.path("enumerated_sizes", place))
            ):
                yield found
        for name in self.plan.final.symbols:
            if not (rows and name in rows[0]):
                findings = (self._try({name: size}, path) for size, path in self._sizes(name))
                if found := next(filter(None, findings), None):
                    yield found

    def _sizes(self, name: str) -> Iterator[tuple[int, KeyPath]]:
        """The sizes worth trying, each with the key that promises it."""
        allowed, served = self.contract.ranges[name], self.sampler.contract.ranges[name]
        path = next((s.path for s in self.limits.statements[name] if s.path), None)
        if path is None:
            return  # the range is the model's own
        if allowed.default is not None:
            yield allowed.default, (*path, "default")
        yield from ((size, (*path, "values")) for size in spread(allowed.values or ()))
        if allowed.values is None:
            yield allowed.least, (*path, "min")
            base, step = self.sampler.base[name], allowed.step
            yield from ((size, path) for size in (base + step, base + 2 * step, base - step))
            if allowed.greatest != inf:
                yield int(allowed.greatest), (*path, "max")
            if served.greatest != inf:
                yield allowed.nearest(int(served.greatest) + 1), path
            # What a graph or a trace requires is settled for every size, and not by samples.
            own = (c for c in parts_of(self.sampler.servable) if symbols_in_condition(c) == {name})
            with suppress(Undecided):
                broken = all_of([self.contract.condition, negated(all_of(own))])
                if found := find_sizes(broken, self.contract.ranges, self.sampler.base):
                    yield found[name], path

    def _try(self, fixed: Sizes, path: KeyPath) -> Diagnostic | None:
        sampler, contract = self.sampler, self.contract
        with suppress(Undecided):
            if not find_sizes(all_of([contract.condition, fixed_at(fixed)]), contract.ranges):
                return None  # an assertion rules it out, so it is no promise
        # Other symbols may have to move with it, which is no fault of this range.
        sizes = sampler.served_at(fixed) or sampler.base | fixed
        if sampler.can_afford(sizes):
            cause = sampler.refusal(sizes)
        else:
            cause = next((n.cause for n in self.needs if not holds(n.condition, sizes)), None)
            if cause is None:
                name = quoted(self.plan.raw.name)
                _log.warning("%s is too large to try on %s", sizes_text(fixed), name)
        message = f"the model does not run at {sizes_text(fixed)}: {cause}"
        return error("unserved-size", path, message, _HELP) if cause else None
