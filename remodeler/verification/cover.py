"""Traces paths through the source until their regions of sizes cover the whole contract."""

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
    parts_of,
    rewritten,
    symbols_in_condition,
)
from remodeler.dims.search import Undecided
from remodeler.model.errors import VerificationError
from remodeler.model.report import Doubt, Objection
from remodeler.model.spelling import full_listing, quoted
from remodeler.providers.assumptions import Guard, Untraceable
from remodeler.search.printer import pin_text, range_text
from remodeler.search.runs import NEEDED, SPARE, Need
from remodeler.verification.narrowing import Narrowing
from remodeler.verification.regions import Region, region_of
from remodeler.verification.sampler import Sample, Sampler

_MOST_PATHS = 32
_MOST_LISTED = 256  # a contract with no more choices of sizes can be run at them all
_MOST_CORNERS = 8
_TRACING_SHARE, _SETTLING_SHARE = 1 / 2, 1 / 4


class Uncovered(VerificationError):
    """The traces that the budget's `paths` allow do not cover the contract."""


class Cover:
    def __init__(self, sampler: Sampler, *, may_run: bool = True) -> None:
        self._sampler, self._may_run = sampler, may_run
        self.regions = [region_of(path, sampler, may_run=may_run) for path in sampler.paths]
        self._compared: set[object] = set()  # the work of the artifact, and of paths that were run
        self.obstacle: Untraceable | None = None
        try:
            self._extend()
        except Untraceable as error:
            self.obstacle = error

    def _extend(self) -> None:
        sampler = self._sampler
        deadline = time.process_time() + sampler.budget.seconds * _TRACING_SHARE
        sizes: Sizes | None = sampler.base
        for turn in range(sampler.budget.paths or _MOST_PATHS):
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

    def require_whole(self) -> None:
        """Within the budget's `paths`, if it has any."""
        if not self._sampler.budget.paths or (self.obstacle and self.obstacle.is_branch):
            return
        left = all_of([self._uncovered, self._sampler.servable])
        if self._exists(left) and combination_count(self._sampler.contract) > _MOST_LISTED:
            if self.obstacle:
                raise Uncovered(f"the model cannot be traced at every size ({self.obstacle})")
            raise Uncovered("the model takes too many paths to verify at every size")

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
        yield from self._needs_but_for_broadcasts()

    def _needs_but_for_broadcasts(self) -> Iterator[Need]:
        """Past a guard, the source may run only where some size happens to be 1."""
        base = self._sampler.base
        home = next((r for r in self.regions if holds(r.condition, base)), None)
        for guard in home.branches if home else ():
            beyond = [
                r for r in self.regions if not self._exists(all_of([r.condition, guard.condition]))
            ]
            refused = next((r for r in beyond if r.path.refusal is not None), None)
            served = [r for r in beyond if r.path.refusal is None]
            if refused and served and all(_fixes_a_size(r.served) for r in served):
                with suppress(Undecided):
                    if sizes := self._sampler.find(refused.condition):
                        cause = ", at ".join(filter(None, [refused.path.refusal, refused.path.end]))
                        yield Need(guard.condition, sizes, cause)

    def settle(self, narrowing: Narrowing) -> list[Doubt]:
        """Makes the runs that each region calls for, or narrows the contract to do without them."""
        sampler, doubts = self._sampler, []
        if home := next((r for r in self.regions if holds(r.condition, sampler.base)), None):
            self._compared = {_work_of(r) for r in self.regions if holds(r.condition, sampler.base)}
            others = (region for region in self.regions if region is not home)
            doubts += [self._visit(region, home, narrowing) for region in others]
        self._visit_corners()
        doubts += [self._hold_shapes(region, narrowing) for region in self.regions]
        doubts.append(self._what_is_left())
        return list({(d.code, d.where): d for d in reversed(doubts) if d}.values())

    def _visit(self, region: Region, home: Region, narrowing: Narrowing) -> Doubt | None:
        sampler = self._sampler
        if not self._exists(all_of([region.served, sampler.servable])):
            return None
        near = sampler.nearest(region.served)
        if _work_of(region) in self._compared:
            if near is not None and sampler.can_afford(near, SPARE):
                sampler.attempt(near)
            return None
        guard = self._parting(region, home)
        advice, place = self._advice(guard, home), guard.where or "the model"
        if near is None:
            message = f"the model may take another path at some sizes; {advice}"
            return Objection(code="size-branch", message=message, where=guard.where)
        if (sizes := self._runnable_near(near, region.served)) is None:
            told = f"takes another path at {sizes_text(near)}, which is too large to run"
            if self._rule_out(guard.condition, near, f"{place} {told}", narrowing):
                return None
            message = f"the model {told}; {advice}, or raise `--budget`"
            return Objection(code="size-branch", message=message, where=guard.where)
        self._compared.add(_work_of(region))
        # Just past a threshold, two paths can still agree, as a crop of one sample does.
        moved = [name for name in symbols_in_condition(guard.condition) if sizes[name] > 1]
        far = sampler.towards(sizes | {n: 2 * sizes[n] + 1 for n in moved}, within=region.served)
        for each in filter(None, [sizes, far]):
            if isinstance(sample := sampler.sample_at(each), Sample):
                sample.advice = sample.advice or f"{place} takes another path there: {advice}"
        return None

    def _runnable_near(self, near: Sizes, within: Condition) -> Sizes | None:
        """A run that spares the contract a limit is worth more of the budget."""
        if self._can_run(near):
            return near
        sampler = self._sampler
        unmoved = (name for name in sampler.dynamic if near[name] == sampler.base[name])
        lean = sampler.served_near(near | {n: sampler.ranges[n].least for n in unmoved}, within)
        return lean if lean is not None and sampler.can_afford(lean, _SETTLING_SHARE) else None

    def _rule_out(self, where: Condition, sizes: Sizes, reason: str, narrowing: Narrowing) -> bool:
        """Narrows the contract until it is clear of those sizes, if it can."""
        clear = self._range_clear_of(where) or negated(where)
        if isinstance(clear, Comparison) and clear.relation == ">=":
            narrowing.add([Need(clear, sizes, reason)], reason=reason)
        return not self._exists(where)

    def _parting(self, region: Region, home: Region) -> Guard:
        """The guard that sets the region apart from all that do what the exported path does."""
        alike = any_of(r.condition for r in self.regions if _work_of(r) == _work_of(home))
        placed = sorted(region.branches, key=lambda guard: guard.where is None)
        apart = (g for g in placed if not self._exists(all_of([g.condition, alike])))
        left = (
            guard._replace(condition=negated(guard.condition))
            for guard in home.branches
            if self._exists(all_of([negated(guard.condition), region.condition]))
        )
        own = next(left, Guard(region.condition, None))
        found = next(apart, own)
        return found._replace(where=found.where or own.where)

    def _range_clear_of(self, condition: Condition) -> Comparison | None:
        """A `max` or a `min` of one symbol, within which the condition never holds."""
        sampler = self._sampler
        edge = sampler.nearest(condition) or {}
        for name in sorted(symbols_in_condition(condition) & edge.keys()):
            sign = 1 if edge[name] > sampler.base[name] else -1
            behind = Comparison(sign * (edge[name] - symbol(name)) - 1)
            if holds(behind, sampler.base) and not self._exists(all_of([condition, behind])):
                return behind
        return None

    def _advice(self, guard: Guard, home: Region) -> str:
        """The edit that keeps the guard's symbols to sizes which take the exported path."""
        sampler, names = self._sampler, sorted(symbols_in_condition(guard.condition))
        alike = any_of(r.condition for r in self.regions if _work_of(r) == _work_of(home))
        if len(names) == 1:
            others = {other: size for other, size in sampler.base.items() if other not in names}
            if edit := range_text(sampler, names[0], rewritten(alike, others)):
                return f"{edit} keeps the contract clear of it"
        return f"{pin_text(sampler.plan, {name: sampler.base[name] for name in names})} pins it"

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

    def _hold_shapes(self, region: Region, narrowing: Narrowing) -> Doubt | None:
        """The contract's formulas come from a few runs, and must be the trace's at every size."""
        sampler, plan = self._sampler, self._sampler.plan
        if not region.path.shapes:
            return None
        for i, own in plan.kept:
            for due, traced in zip(plan.raw.outputs[i].shape, region.path.shapes[i], strict=False):
                if due is None or traced is None or due == traced:
                    continue
                differs = all_of([sampler.in_final(Comparison(due - traced, "!=")), region.served])
                sizes = sampler.served_near({}, differs)
                if sizes is not None and sampler.can_afford(sizes):
                    sampler.attempt(sizes)
                elif sizes is not None:
                    message = (
                        f"at {sizes_text(sizes)}, which is too large to run, a trace gives "
                        f"{quoted(own.inner.name)} another shape than the contract does"
                    )
                    if not self._rule_out(differs, sizes, message, narrowing):
                        return Objection(code="shape", message=message)
        return None

    def _what_is_left(self) -> Doubt | None:
        sampler, obstacle = self._sampler, self.obstacle
        left = all_of([self._uncovered, sampler.servable])
        if (obstacle and obstacle.is_branch) or not self._exists(left) or self._ran_all(left):
            return None
        sizes = sampler.served_near({}, left)
        names = full_listing(sorted(symbols_in_condition(left)) or sampler.dynamic)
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


def _fixes_a_size(condition: Condition) -> bool:
    parts = (part for part in parts_of(condition) if isinstance(part, Comparison))
    return any(relation == "==" and "%" not in str(dim) for dim, relation in parts)


def _work_of(region: Region) -> tuple[str, frozenset[str]]:
    """A path that reads more values may do other work, though its trace has the same ops."""
    return region.path.graph, frozenset(region.path.read_at)
