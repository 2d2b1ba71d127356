"""`check --model`: whether the model runs at the sizes that a registry promises."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import inf

from remodeler.appliers.arrays import final_sizes
from remodeler.appliers.binding import bind
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.contracts.trials import spread
from remodeler.dims import Sizes
from remodeler.dims.conditions import all_of, holds, negated
from remodeler.dims.search import Undecided, find_sizes
from remodeler.model.budget import Budget
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, warning
from remodeler.model.errors import CannotCompare
from remodeler.model.plan import SubnetPlan
from remodeler.model.registry import Registry, SubnetRules
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.probing.runner import OverBudget, Runner
from remodeler.resolve.limits import Limits
from remodeler.resolve.scope import Scope
from remodeler.resolve.subnet import Resolved
from remodeler.resolve.variants import variants_of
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
        runner = Runner(plan, source, Budget())
    except CannotCompare as refusal:
        found = [_never_runs(limits.scope, plan.raw, source, str(refusal))]
    else:
        found = list(_Promises(plan, limits, runner).broken())
    yield from Subject(resolved).as_written(found)


def _never_runs(scope: Scope, raw: SubnetSignature, source: Source, cause: str) -> Diagnostic:
    """A pin is to blame only where the model runs without the registry."""
    fixings = sorted((found[0] for found in scope.fixings.values()), key=lambda f: f.is_collapse)
    with suppress(CannotCompare):
        if fixings and (free := Runner(bind(None, [raw])[raw.name], source, Budget())):
            pins = {
                n: {n: scope.fixed[m]}
                for n in scope.raw_symbols
                if (m := scope.canonical(n)) in scope.fixed
            }
            objected = {scope.canonical(n) for n, pin in pins.items() if free.objection(pin)}
            blamed = next((f for f in fixings if scope.alias(f.symbol) in objected), fixings[0])
            return error(
                "unserved-size", blamed.path, f"with {sizes_text(scope.fixed)}, {cause}", _HELP
            )
    return warning("untried-size", scope.path(), f"no size was tried: {cause}", _HELP, on_key=True)


class _Promises:
    def __init__(self, plan: SubnetPlan, limits: Limits, runner: Runner) -> None:
        self.plan, self.limits, self.runner = plan, limits, runner
        self.contract = Contract(plan.final)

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
        allowed = self.contract.ranges[name]
        path = next((s.path for s in self.limits.statements[name] if s.path), None)
        if path is None:
            return  # the range is the model's own
        if allowed.default is not None:
            yield allowed.default, (*path, "default")
        yield from ((size, (*path, "values")) for size in spread(allowed.values or ()))
        if allowed.values is None:
            yield allowed.least, (*path, "min")
            hints = [final_sizes(self.plan, each).get(name) for each in self.runner.source.suspects]
            base, step = self.runner.base[name], allowed.step
            inner = [base + step, base + 2 * step, base - step, allowed.least + step]
            yield from ((size, path) for size in inner if allowed.allows(size))
            if allowed.greatest != inf:
                yield int(allowed.greatest), (*path, "max")
            yield from ((allowed.nearest(size), path) for size in hints if size and size > base)
            # Whatever the graph requires of it is settled for every size, and not by samples.
            broken = negated(self.runner.ties.own.get(name, True))
            with suppress(Undecided):
                whole = all_of([self.contract.condition, broken])
                if found := find_sizes(whole, self.contract.ranges, self.runner.base):
                    yield found[name], path

    def _try(self, sizes: Sizes, path: KeyPath) -> Diagnostic | None:
        if self.contract.objection(sizes):
            return None  # an assertion rules it out, so it is no promise
        runner, cause = self.runner, None
        # Symbols that are equal at the start may have to stay so, which is no fault of this range.
        moved = {runner.base[name]: size for name, size in sizes.items()}
        tied = {name: moved[size] for name, size in runner.base.items() if size in moved}
        options = [
            runner.ties.completed(changes, self.contract.condition, self.contract.ranges)
            for changes in (sizes, tied | sizes)
        ]
        if all(not holds(self.contract.condition, changes) for changes in options):
            return None  # no sizes of the other symbols go with it
        for changes in options:
            try:
                refusal = runner.refusal(changes)
            except OverBudget:
                refusal = runner.objection(changes)
                if refusal is None:
                    _log.warning(
                        "%s is too large to try on %s",
                        sizes_text(sizes),
                        quoted(self.plan.raw.name),
                    )
            if refusal is None:
                return None
            cause = cause or runner.objection(changes) or refusal
        message = f"the model does not run at {sizes_text(sizes)}: {cause}"
        return error("unserved-size", path, message, _HELP)
