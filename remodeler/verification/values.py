"""Checks that each branch on a tensor's value is either run or cannot change the result."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from math import inf

import numpy as np

from remodeler.appliers.arrays import contrary_inputs, raw_sizes
from remodeler.appliers.examples import Array
from remodeler.dims import symbols_of
from remodeler.dims.conditions import negated
from remodeler.model.report import Doubt, Objection
from remodeler.model.spelling import quoted
from remodeler.providers.assumptions import (
    FROM_SIZES,
    Observation,
    Site,
    Untraceable,
    changes,
    origin_of_input,
)
from remodeler.search.runs import SPARE
from remodeler.verification.comparison import is_float
from remodeler.verification.cover import Cover
from remodeler.verification.forced_reads import ForcedReads, Impact
from remodeler.verification.sampler import Sample, Sampler

_SEARCH_SHARE, _CHECK_SHARE = 1 / 3, 1 / 20
_SAMPLES_OF_A_WAY = 3
_MOST_TRACED = 4
_SCALES_TRIED = 3
_LARGE_SCALE = 1000
_ADVICE = "write it with `torch.where` or `torch.cond`, or fix the input with `constant`"
_TRACER_ADVICE = "the model asks whether it is being exported, and must compute the same either way"


class Values:
    def __init__(self, sampler: Sampler, cover: Cover) -> None:
        self._sampler, self._obstacle = sampler, cover.obstacle
        self._symbolic = {where for path in sampler.paths for where in path.read_at}
        self._forced = ForcedReads(sampler)
        self._deadline = inf
        self._found: list[Sample] = []  # that take other ways
        self._sized = sum(  # the inputs that the artifact makes for itself, from sizes
            origin_of_input(i)
            for i, own in enumerate(sampler.plan.inputs)
            if own.fill and any(map(symbols_of, (own.fill.size, *own.inner.shape)))
        )

    def may_depend_on_sizes(self) -> bool:
        """Whether a way is still open, as one that a length or a position decides may be."""
        return any(self._open())

    def settle(self) -> list[Doubt]:
        self._steer()
        self._pad()
        self._amplify()
        if self._obstacle or any(self._open()):
            self._search(_SEARCH_SHARE)
        elif self._forced.has_run:  # a way may have looked harmless only on inputs that defy it
            self._search(_CHECK_SHARE)
        self._deadline = self._after(_SEARCH_SHARE)
        self._repeat_at_other_sizes()
        self._force_on_other_inputs(any(impact is Impact.UNSEEN for _, impact, _ in self._open()))
        found = sorted(self._open(), key=lambda each: each[1])
        doubts = list({each[0]: _doubt(*each) for each in found}.values())
        return [*doubts, *self._branch_on_a_count()]

    def _after(self, share: float) -> float:
        return time.process_time() + self._sampler.budget.seconds * share

    def _branch_on_a_count(self) -> Iterator[Doubt]:
        """A test of a size that the data decides, as of how many boxes were found."""
        if self._obstacle and self._obstacle.is_branch:
            told, where = "this tests a size that the data decides", self._obstacle.where
            if len({tuple(each.seen.ops) for each in self._sampler.allowed()}) > 1:
                message = f"{told}, so it may have more ways than those that were run"
                yield Doubt(code="value-branch", message=message, where=where)
            else:
                message = f"{told}, and an export keeps one way only; {_ADVICE}"
                yield Objection(code="value-branch", message=message, where=where)

    def _amplify(self) -> None:
        """Two ways or paths that both ran may agree on quiet inputs only, as with a clamp."""
        sampler = self._sampler
        cheap = [each for each in sampler.allowed() if sampler.can_afford(each.sizes, SPARE)]
        firsts = {(self._way(each.seen)[:2], each.advice): each for each in cheap[::-1]}
        has_ways = len(firsts) > 1 or any(each.seen.asks_for_tracer for each in cheap)
        if not has_ways:
            return
        for start in list(firsts.values())[:_SAMPLES_OF_A_WAY]:
            if sample := self._scaled_up(start, _LARGE_SCALE):
                advice = start.advice or self._advice(sample, sampler.samples[0])
                sample.advice = advice if len(firsts) > 1 else _TRACER_ADVICE
                sampler.keep(sample)

    def meet_clips(self) -> None:
        """Values near 1 would never meet a clip that only an artifact has, as ReLU6 for ReLU."""
        sample = self._scaled_up(next(self._sampler.allowed()), _LARGE_SCALE // 10)
        if sample and all(np.isfinite(a).all() for a in sample.seen.outputs if is_float(a)):
            self._sampler.keep(sample)

    def _scaled_up(self, start: Sample, scale: int) -> Sample | None:
        sampler, boundary = self._sampler, list(start.boundary)
        slots = [i for i in sampler.plain_slots if _is_signal(boundary[i])]
        with np.errstate(over="ignore"):
            for i in slots:
                boundary[i] = np.asarray(boundary[i] * scale, boundary[i].dtype)
        if not slots or not all(np.isfinite(boundary[i]).all() for i in slots):
            return None
        return sampler.varied(start, boundary, f"inputs {scale} times as large")

    def _steer(self) -> None:
        """A length short of its axis, and a setting at another value, whatever the code does."""
        sampler = self._sampler
        plan, examples, sizes = sampler.plan, sampler.source.examples, sampler.base
        staying = [own.inner.name for own in plan.inputs if own.slot is not None]
        for name in (name for name in examples.steering if name in staying):
            sample = sampler.first_taken(sizes, [contrary_inputs(plan, examples, sizes, name)])
            if isinstance(sample, Sample):
                sample.label = f"other values of {quoted(name)}"
                sample.advice = (
                    "if it never gets those, say so with `constant`, `bind_scalar_to_dim_size` "
                    "or `make_inputs`"
                )

    def _pad(self) -> None:
        """Left padding and empty rows, which leave attention with nothing to attend to."""
        sampler = self._sampler
        start = next(sampler.allowed())
        for label, boundary in sampler.paddings(start):
            if sample := sampler.varied(start, boundary, label):
                if self._way(sample.seen) != self._way(start.seen):
                    sample.advice = self._advice(sample, start)
                sampler.keep(sample)

    def _reads(self, seen: Observation) -> dict[Site, object]:
        """Those that a caller can change, by the inputs' values or by their sizes."""
        return {
            site: seen.reads[site]
            for site, origin in seen.origins.items()
            if origin & self._sampler.passed or self._follows_sizes(site, origin)
        }

    def _follows_sizes(self, site: Site, origin: int) -> bool:
        is_symbolic = site.where in self._symbolic and (not origin or origin & FROM_SIZES)
        return bool(self._sampler.dynamic and (origin & self._sized or is_symbolic))

    def _open(self) -> Iterator[tuple[str, Impact, bool]]:
        """The lines that may lead where no sample has been, and whether each has a test."""
        visits: dict[Site, list[Sample]] = {}
        for sample in self._sampler.allowed():
            for site in self._reads(sample.seen):
                visits.setdefault(site, []).append(sample)
        judged: dict[str, Impact] = {}
        for site, own in visits.items():
            value = own[0].seen.reads[site]
            is_test = isinstance(value, bool)
            if judged.get(site.where) is Impact.DIFFERS:
                continue
            if is_test and any(each.seen.reads[site] != value for each in own):
                continue
            if site.where in judged and time.process_time() > self._deadline:
                impact = Impact.UNSEEN
            else:
                impact = judged[site.where] = self._impact(site, own)
            if impact:
                yield site.where, impact, is_test

    def _impact(self, site: Site, visits: list[Sample]) -> Impact:
        first = visits[0]
        if isinstance(first.seen.reads[site], bool):
            impact = self._forced.of_test(first, site)
        elif isinstance(first.seen.reads[site], int | float):
            impact = self._forced.of_number(site, visits)
        else:
            impact = self._forced.of_list(first, site)
        if not first.seen.origins[site] & self._sampler.passed and self._ran_at_each_maximum():
            return min(impact, Impact.UNSEEN)  # sizes alone decide it, and none has changed it
        return impact

    def _ran_at_each_maximum(self) -> bool:
        sampler = self._sampler
        return all(
            any(each.sizes[name] == sampler.ranges[name].greatest for each in sampler.allowed())
            for name in sampler.dynamic
            if name not in sampler.batches
        )

    def _variations(
        self, start: Sample, deadline: float, only: Collection[object] | None = None
    ) -> Iterator[Sample]:
        seen = start.seen
        numbers = [*(n for own in seen.compared.values() for n in own), *seen.numbers]
        return self._sampler.other_values(
            start, deadline, lambda label, _: only is None or label in only, numbers
        )

    def _search(self, share: float) -> None:
        samples, deadline = list(self._sampler.allowed()), self._after(share)
        ways = Counter({self._way(sample.seen): _SAMPLES_OF_A_WAY for sample in samples})
        # The first sample, and the first for each read that it does not have.
        firsts = {site: each for each in samples[::-1] for site in self._reads(each.seen)}
        for start in {id(each): each for each in (samples[0], *firsts.values())}.values():
            for sample in self._variations(start, deadline):
                if ways[way := self._way(sample.seen)] < _SAMPLES_OF_A_WAY:
                    ways[way] += 1
                    sample.advice = self._advice(sample, start)
                    self._found.append(self._sampler.keep(sample))

    def _repeat_at_other_sizes(self) -> None:
        """A way that only some values take may itself depend on sizes, as with a crop."""
        sampler = self._sampler
        samples, found = list(sampler.allowed()), {each.label for each in self._found}
        tests = {
            site.where: (site, each)
            for each in samples[::-1]
            for site, value in reversed(self._reads(each.seen).items())
            if isinstance(value, bool) and site.where in self._symbolic
        }
        usual = [each for each in samples if not each.label and sampler.can_afford(each.sizes)]
        starts = sorted(usual, key=lambda each: sum(a.size for a in each.inputs))[-1:]
        for site, sample in list(tests.values())[:_MOST_TRACED]:
            starts += self._past_guards(sample, site)
        for start in {id(each): each for each in starts if tests}.values():
            for sample in self._variations(start, self._deadline, found):
                sample.advice = self._advice(sample, start)
                sampler.keep(sample)
            for site, _ in tests.values():
                if site in start.seen.reads and time.process_time() < self._deadline:
                    self._forced.of_test_again(start, site)

    def _past_guards(self, sample: Sample, site: Site) -> Iterator[Sample]:
        """Samples on the far side of each size that a trace of the other way asks about."""
        sampler, reads = self._sampler, sample.seen.reads
        known = {guard.condition for path in sampler.paths for guard in path.guards}
        with suppress(Untraceable):
            sizes = raw_sizes(sampler.plan, sample.sizes)
            path = sampler.source.path_at(sizes, {**reads, site: not reads[site]})
            guards = sorted(path.guards, key=lambda guard: guard.effect_at is not changes)
            fresh = dict.fromkeys(g.condition for g in guards if g.condition not in known)
            for condition in islice(fresh, _MOST_TRACED):
                there = sampler.nearest(negated(sampler.in_final(condition)))
                other = there and sampler.can_afford(there) and sampler.sample_at(there)
                if isinstance(other, Sample):
                    yield other

    def _force_on_other_inputs(self, is_in_doubt: bool) -> None:
        """Two ways may agree on usual inputs only, as with a clamp."""
        for start in self._forced.doubtful_starts():
            others = self._variations(start, self._deadline)
            for sample in others if is_in_doubt else islice(others, _SCALES_TRIED):
                self._forced.try_again(start, sample.inputs)

    def _way(self, seen: Observation) -> tuple[object, ...]:
        tests = tuple(item for item in self._reads(seen).items() if isinstance(item[1], bool))
        return tests, tuple(seen.ops), tuple(seen.numbers)

    def _advice(self, sample: Sample, start: Sample) -> str:
        reads, before = self._reads(sample.seen), start.seen.reads
        changed = (site for site, value in reads.items() if str(before.get(site)) != str(value))
        place = next((site.where for site in changed), "the model")
        return f"{place} takes another way there, which the export does not have: {_ADVICE}"


def _is_signal(array: Array) -> bool:
    """Floats, but for a mask, which has two values."""
    return is_float(array) and np.unique(array).size > min(2, array.size - 1)


def _doubt(where: str, impact: Impact, is_test: bool) -> Doubt:
    if is_test:
        code, advice = "value-branch", _ADVICE
        told = "an export keeps one way of this branch on values, and the other"
    else:
        code, advice = "value-read", "keep them in tensors"
        told = "a tensor's values pass into Python here, where an export freezes them, and a change"
    if impact is Impact.DIFFERS:
        return Objection(code=code, message=f"{told} gives another result; {advice}", where=where)
    message = f"{told} was not shown to give the same result on all inputs; {advice}"
    return Doubt(code=code, message=message, where=where)
