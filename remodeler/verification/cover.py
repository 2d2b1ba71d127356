"""The obligation of sizes: paths through the source, until their regions cover the contract."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress

from remodeler.appliers.arrays import raw_sizes
from remodeler.contracts.contract import sizes_text
from remodeler.contracts.extents import combination_count, combinations
from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import (
    Comparison,
    Condition,
    all_of,
    any_of,
    holds,
    negated,
    symbols_in_condition,
)
from remodeler.dims.search import Undecided
from remodeler.model.report import Doubt
from remodeler.model.spelling import listing, quoted
from remodeler.providers.assumptions import Guard, Untraceable
from remodeler.verification.regions import Need, Region, region_of
from remodeler.verification.sampling import NEEDED, SPARE, Sample, Sampler

_MOST_PATHS = 32
_MOST_LISTED = 256  # a contract with no more choices of sizes can be run at them all
_MOST_CORNERS = 8
_TRACING_SHARE = 1 / 2


class Cover:
    def __init__(self, sampler: Sampler, *, may_run: bool = True) -> None:
        self._sampler, self._may_run = sampler, may_run
        self.regions = [region_of(path, sampler, may_run=may_run) for path in sampler.paths]
        self._compared: set[str] = set()  # the graphs that are the artifact's, or were run
        self.obstacle: Untraceable | None = None
        try:
            self._extend()
        except Untraceable as error:
            self.obstacle = error

    def _extend(self) -> None:
        sampler = self._sampler
        deadline = time.process_time() + sampler.budget.seconds * _TRACING_SHARE
        sizes: Sizes | None = sampler.base
        for turn in range(_MOST_PATHS):
            if sizes is None or (turn and time.process_time() > deadline):
                return
            if holds(self._uncovered, sizes):
                self._trace(sizes)
            try:
                sizes = sampler.find(self._uncovered)
            except Undecided:
                return

    def _trace(self, sizes: Sizes) -> None:
        sampler = self._sampler
        outcome = sampler.sample_at(sizes) if self._may_run and self._can_run(sizes) else None
        known = [outcome] if isinstance(outcome, Sample) else sampler.samples
        reads = known[0].seen.reads if known else {}
        path = sampler.source.path_at(raw_sizes(sampler.plan, sizes), reads)
        if path.refusal is not None and (isinstance(outcome, Sample) or sizes == sampler.base):
            raise Untraceable(path.refusal, path.end)
        sampler.paths.append(path)
        region = region_of(path, sampler, may_run=self._may_run)
        if not holds(region.condition, sizes):
            raise Untraceable(f"its trace at {sizes_text(sizes)} contradicts itself")
        self.regions.append(region)

    def _can_run(self, sizes: Sizes, share: float = NEEDED) -> bool:
        return self._sampler.towards(sizes, share) == sizes or self._sampler.can_afford(
            sizes, share
        )

    @property
    def is_whole(self) -> bool:
        return not self._exists(self._uncovered)

    @property
    def _uncovered(self) -> Condition:
        return all_of(negated(region.condition) for region in self.regions)

    def _exists(self, condition: Condition) -> bool:
        try:
            return self._sampler.find(condition) is not None
        except Undecided:
            return True

    def needs(self) -> Iterator[Need]:
        """What the source asks of all sizes, where that can be said, or else of a region's."""
        for region in self.regions:
            others = any_of([self._uncovered, *(r.served for r in self.regions if r is not region)])
            if region.path.refusal is None:
                for need in region.needs:
                    is_local = self._exists(all_of([negated(need.condition), others]))
                    local = any_of([negated(region.condition), need.condition])
                    yield need._replace(condition=local) if is_local else need
            elif (sizes := self._sampler.served_near({}, region.condition)) is not None:
                branches = (guard.condition for guard in reversed(region.branches))
                decisive = (each for each in branches if not self._exists(all_of([each, others])))
                cause = ", at ".join(filter(None, [region.path.refusal, region.path.end]))
                sizes = self._sampler.nearest(region.condition) or sizes
                yield Need(negated(next(decisive, region.condition)), sizes, cause)

    def settle(self) -> list[Doubt]:
        """Makes the runs that each region calls for, within the contract as it now is."""
        sampler = self._sampler
        home = next((r for r in self.regions if holds(r.condition, sampler.base)), None)
        doubts = []
        self._compared = {home.path.graph} if home else set()
        for region in self.regions if home else ():
            assert home is not None
            if region is not home and (doubt := self._visit(region, home)):
                doubts.append(doubt)
        self._visit_corners()
        doubts += filter(None, map(self._hold_shapes, self.regions))
        if (doubt := self._what_is_left()) is not None:
            doubts.append(doubt)
        return list({doubt.where: doubt for doubt in reversed(doubts)}.values())

    def _visit(self, region: Region, home: Region) -> Doubt | None:
        sampler = self._sampler
        if not self._exists(all_of([region.served, sampler.servable])):
            return None
        near = sampler.nearest(region.served)
        if region.path.graph in self._compared:
            if near is not None and sampler.can_afford(near, SPARE):
                sampler.attempt(near)
            return None
        guard = self._parting(region, home)
        advice = self._advice(guard)
        if near is None or not self._can_run(near):
            at = f"at {sizes_text(near)}, which is too large to run" if near else "at some sizes"
            message = f"the model takes another path {at}; {advice}, or raise `--budget`"
            return Doubt(code="size-branch", message=message, where=guard.where)
        self._compared.add(region.path.graph)
        # Just past a threshold, two paths can still agree, as a crop of one sample does.
        moved = [name for name in symbols_in_condition(guard.condition) if near[name] > 1]
        far = sampler.towards(near | {n: 2 * near[n] + 1 for n in moved}, within=region.served)
        for sizes in filter(None, [near, far]):
            if isinstance(sample := sampler.sample_at(sizes), Sample):
                place = guard.where or "the model"
                sample.advice = sample.advice or f"{place} takes another path there: {advice}"
        return None

    def _parting(self, region: Region, home: Region) -> Guard:
        """The guard that sets the region apart from all that do what the exported path does."""
        alike = any_of(r.condition for r in self.regions if r.path.graph == home.path.graph)
        placed = sorted(region.branches, key=lambda guard: guard.where is None)
        apart = (g for g in placed if not self._exists(all_of([g.condition, alike])))
        left = next(
            g
            for g in home.branches
            if self._exists(all_of([negated(g.condition), region.condition]))
        )
        found = next(apart, left._replace(condition=negated(left.condition)))
        return found._replace(where=found.where or left.where)

    def _advice(self, guard: Guard) -> str:
        """The edit of the registry that keeps the sizes away from the guard's."""
        sampler, names = self._sampler, sorted(symbols_in_condition(guard.condition))
        with suppress(Undecided):
            if len(names) == 1 and (edge := sampler.nearest(guard.condition)) is not None:
                name, base = names[0], sampler.base[names[0]]
                key, size = (
                    ("max", edge[name] - 1) if edge[name] > base else ("min", edge[name] + 1)
                )
                behind = Comparison((symbol(name) - size) * (-1 if key == "max" else 1))
                if not self._exists(all_of([guard.condition, behind])):
                    return (
                        f"`symbols: {{{name}: {{{key}: {size}}}}}` keeps the contract clear of it"
                    )
        return f"pin {listing(names)} with `eval_symbols`"

    def _visit_corners(self) -> None:
        sampler, visits = self._sampler, 0
        for region in self.regions:
            for corner in {each.condition: each for each in region.corners}.values():
                if visits >= _MOST_CORNERS or any(
                    holds(corner.condition, sample.sizes) for sample in sampler.allowed()
                ):
                    continue
                sizes = sampler.served_near({}, all_of([corner.condition, region.served]))
                if sizes is not None and sampler.can_afford(sizes, SPARE):
                    visits += 1
                    sampler.attempt(sizes)

    def _hold_shapes(self, region: Region) -> Doubt | None:
        """The contract's formulas come from a few runs, and must be the trace's at every size."""
        sampler, plan = self._sampler, self._sampler.plan
        for i, own in plan.kept if region.path.shapes else ():
            for due, traced in zip(plan.raw.outputs[i].shape, region.path.shapes[i], strict=False):
                if due is None or traced is None or due == traced:
                    continue
                differs = sampler.in_final(Comparison(due - traced, "!="))
                sizes = sampler.served_near({}, all_of([differs, region.served]))
                if sizes is not None and sampler.can_afford(sizes):
                    sampler.attempt(sizes)
                elif sizes is not None:
                    message = (
                        f"at {sizes_text(sizes)}, which is too large to run, a trace gives "
                        f"{quoted(own.inner.name)} another shape than the contract does"
                    )
                    return Doubt(code="shape", message=message)
        return None

    def _what_is_left(self) -> Doubt | None:
        sampler, obstacle = self._sampler, self.obstacle
        left = all_of([self._uncovered, sampler.servable])
        if obstacle and obstacle.needs_values:
            message = f"{obstacle}, so the ways that it may take were not followed"
            return Doubt(code="value-branch", message=message, where=obstacle.where)
        if not self._exists(left) or self._ran_all(left):
            return None
        sizes = sampler.served_near({}, left)
        names = listing(sorted(symbols_in_condition(left)) or sampler.dynamic)
        remedy = f"pin {names} with `eval_symbols`, or list the sizes in `values`"
        if obstacle:
            message = (
                f"the model cannot be traced with symbolic sizes ({obstacle}), so only the sizes "
                f"that were run are known to be right; {remedy}"
            )
            return Doubt(code="untraced", message=message, where=obstacle.where)
        broken = (
            g
            for r in self.regions[::-1]
            for g in r.branches
            if sizes and not holds(g.condition, sizes)
        )
        example = f", such as {sizes_text(sizes)}" if sizes else ""
        message = f"{len(self.regions)} traces left sizes uncovered{example}; {remedy}"
        where = next((guard.where for guard in broken if guard.where), None)
        return Doubt(code="uncovered-sizes", message=message, where=where)

    def _ran_all(self, left: Condition) -> bool:
        sampler = self._sampler
        if combination_count(sampler.contract) > _MOST_LISTED:
            return False
        todo = [sizes for sizes in combinations(sampler.contract) if holds(left, sizes)]
        if sum(sampler.cost(sizes).seconds for sizes in todo) > sampler.budget.seconds:
            return False
        for sizes in todo:
            if not (sizes == sampler.base or self._can_run(sizes)):
                return False
            sampler.attempt(sizes)
        return True
