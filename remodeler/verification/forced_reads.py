"""Replaces a value that Python reads from a tensor in a run, to see what depends on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice
from math import isfinite
from typing import Any

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.model.errors import CannotCompare
from remodeler.providers.assumptions import Observation, Raised, Reads, Site
from remodeler.verification.comparison import agree
from remodeler.verification.sampler import Sample, Sampler
from remodeler.verification.undecided import with_every_answer
from remodeler.verification.variations import changed_values

_MOST_COMPARED = 8
_MOST_NESTED = 16  # ways behind one read, as in `if a and b`
_MOST_LISTS = 64
# Ways that differ by these ops alone, and agree on random inputs, agree on all.
_SMOOTH = frozenset(
    """add sub mul div neg rsub __rsub__ __rdiv__ matmul linear sum mean clone contiguous view
    reshape to float transpose permute unsqueeze squeeze expand detach flatten""".split()  # noqa: SIM905
)


class Impact(IntEnum):
    """What another value of a read does to the model's results."""

    NONE = 0  # it only raises, or computes the same
    UNSEEN = 1  # it does other work, to the same results on the inputs that were tried
    DIFFERS = 2


class ForcedReads:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._impacts: dict[tuple[Site, object], Impact] = {}
        self._unproven: list[tuple[Sample, Reads, Site]] = []

    @property
    def has_run(self) -> bool:
        return bool(self._impacts)

    def of_test(self, sample: Sample, site: Site) -> Impact:
        return self._impact(sample, site, not sample.seen.reads[site])

    def of_test_again(self, sample: Sample, site: Site) -> None:
        """The other way may have tests of sizes, so it is forced at other sizes too."""
        key = site, not sample.seen.reads[site]
        if self._impacts.get(key, Impact.DIFFERS) is not Impact.DIFFERS:
            self._impacts[key] = max(self._impacts[key], self._ways(sample, {site: key[1]}))

    def of_number(self, site: Site, visits: Sequence[Sample]) -> Impact:
        """A number is harmless if nothing depends on it, or if samples would show it frozen."""
        sample = visits[0]
        value = sample.seen.reads[site]
        others = [type(value)(n) for n in (0, -abs(value) - 1, value // 2, 2 * value + 1, 1e4)]
        if isinstance(value, float):
            others.append(1e30)
        for near in filter(isfinite, sample.seen.compared.get(site, ())[:_MOST_COMPARED]):
            others += [type(value)(near + step) for step in (0, 0.5, 1, -1)]
        impact = _worst(self._impact(sample, site, each) for each in others)
        if impact is Impact.NONE:
            return self._of_any_test(sample, site)
        ways = {tuple(each.seen.ops) for each in visits}
        runs = (self._run(sample.inputs, {site: each}) for each in others)
        if any(run and run.outputs and tuple(run.ops) not in ways for run in runs):
            return impact
        seen = dict.fromkeys(each.seen.reads[site] for each in visits)
        shown = (self._impact(sample, site, each) for each in islice(seen, 1, _MOST_COMPARED))
        return Impact.NONE if Impact.DIFFERS in shown else impact

    def of_list(self, sample: Sample, site: Site) -> Impact:
        """Python may do anything with a list or an array, so it is never known to be harmless."""
        if (site, list) not in self._impacts:
            value = sample.seen.reads[site]
            numbers = sample.seen.compared.get(site, ())
            arrays = (array for _, array in changed_values(np.array(value), numbers))
            others = (a.tolist() if isinstance(value, list) else a for a in arrays)
            impacts = (self._ways(sample, {site: each}) for each in islice(others, _MOST_LISTS))
            worst = _worst(chain([self._of_any_test(sample, site)], impacts))
            self._impacts[site, list] = max(Impact.UNSEEN, worst)
        return self._impacts[site, list]

    def _of_any_test(self, sample: Sample, site: Site) -> Impact:
        """Python may test a value in a way that no other value which was tried meets."""
        if (site, bool) not in self._impacts:
            values = (with_every_answer(sample.seen.reads[site], each) for each in (True, False))
            self._impacts[site, bool] = _worst(self._ways(sample, {site: each}) for each in values)
        return self._impacts[site, bool]

    def doubtful_starts(self) -> list[Sample]:
        return list({id(sample): sample for sample, _, _ in self._unproven}.values())

    def try_again(self, start: Sample, inputs: list[Array]) -> None:
        """Ways that agreed on a sample, on other inputs of its sizes."""
        for sample, forced, site in self._unproven:
            key = site, forced[site]
            if sample is start and self._impacts[key] is not Impact.DIFFERS:
                usual = self._run(inputs, start.seen.reads)
                other = self._run(inputs, {**start.seen.reads, **forced})
                if usual and other and other.outputs and not agree(other.outputs, usual.outputs):
                    self._impacts[key] = Impact.DIFFERS

    def _impact(self, sample: Sample, site: Site, value: Any) -> Impact:
        if (site, value) not in self._impacts:
            self._impacts[site, value] = self._ways(sample, {site: value}, site)
        return self._impacts[site, value]

    def _ways(self, sample: Sample, first: Reads, site: Site | None = None) -> Impact:
        """The forced way, and each way of the tests that only it comes to."""
        impact, todo = Impact.NONE, [first]
        for forced in islice(todo, _MOST_NESTED):
            other = self._run(sample.inputs, forced)
            if other is None or (other.outputs and not self._agrees(other, sample)):
                return Impact.DIFFERS
            if other.outputs and not _differing_ops(other, sample.seen) <= _SMOOTH:
                impact = Impact.UNSEEN
            # With the same ops too, a test may pick between tensors that differ on other inputs.
            if other.outputs and site and (impact or isinstance(forced[site], bool)):
                self._unproven.append((sample, forced, site))
            for later in _later_reads(other, forced, sample.seen):
                if isinstance(other.reads[later], bool):
                    todo.append({**forced, later: not other.reads[later]})
                elif other.outputs:
                    impact = Impact.UNSEEN
        return Impact.UNSEEN if len(todo) > _MOST_NESTED else impact

    def _agrees(self, other: Observation, sample: Sample) -> bool:
        if sample.seen.noise is not None:  # no two runs agree
            return not _differing_ops(other, sample.seen)
        if agree(other.outputs, self._sampler.outputs_of(sample)):
            return True
        # A sample's outputs are those of a plain call, which may round in another way.
        usual = self._run(sample.inputs, sample.seen.reads)
        return usual is not None and agree(other.outputs, usual.outputs)

    def _run(self, inputs: list[Array], forced: Reads) -> Observation | None:
        """With no outputs where the model raises, and None where an op fails."""
        try:
            return self._sampler.source.observe(inputs, forced)
        except Raised as raised:
            return raised.seen
        except CannotCompare:
            raise
        except Exception:
            return None


def _worst(impacts: Iterable[Impact]) -> Impact:
    worst = Impact.NONE
    for impact in impacts:
        if (worst := max(worst, impact)) is Impact.DIFFERS:
            break
    return worst


def _later_reads(other: Observation, forced: Reads, usual: Observation) -> Iterator[Site]:
    """Those that the forced way adds, and that depend on the inputs."""
    sites = list(other.reads)
    last = max((sites.index(site) for site in forced if site in other.reads), default=len(sites))
    later = [site for site in sites[last + 1 :] if other.origins.get(site)]
    has_new = not other.outputs or any(site not in usual.reads for site in later)
    for position, site in enumerate(later):
        # In a loop, an added read takes the name that the next turn's read has in a usual run.
        if site not in usual.reads or (has_new and position == 0):
            yield site


def _differing_ops(first: Observation, second: Observation) -> set[str]:
    a, b = Counter(first.ops), Counter(second.ops)
    differing = set((a - b) + (b - a))
    return differing if differing or first.numbers == second.numbers else {"other numbers"}
