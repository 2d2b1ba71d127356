"""Searches for the layers to keep wider. It is given the tuning samples, and no others."""

from __future__ import annotations

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from math import ceil, inf
from typing import NamedTuple, TypeAlias

from remodeler.model.measurement import Measure

# For each layer, its place among the widths. The place after the last is float32.
Mix: TypeAlias = tuple[int, ...]

_AIM = 0.6  # of the loss that a bar allows, which leaves room for samples that were not seen
_GROUPS, _SPLIT_GROUPS = 64, 6  # more layers than that are first ranked in groups
_FURTHER = 2, 6, inf  # how many times less noise each further mix has
_QUIETER = 256  # so is a layer's with four bits more

_log = logging.getLogger(__name__)


class Unit(NamedTuple):
    """A layer that can be narrow."""

    name: str
    size: int
    key: bytes  # the same in each variant of a subnet


class Score(NamedTuple):
    measures: Sequence[Measure]
    noise: Mapping[str, float]  # by output
    likely_use: float

    @property
    def use(self) -> float:
        return max([self.likely_use, *(each.use for each in self.measures)])


class Search:
    """`score` runs a mix on all the tuning samples, and `glance` on a few."""

    def __init__(
        self,
        units: Sequence[Unit],
        widths: int,
        score: Callable[[Mix], Score],
        glance: Callable[[Mix], Score],
        start: Mix,
    ) -> None:
        self._units, self._widths, self._start = units, widths, start
        self._score, self._glance = cache(score), glance
        self.best: Score | None = None  # where no mix meets the bars

    def mixes(self) -> Iterator[Mix]:
        """The narrowest that meets the bars with room to spare, and then a few ever wider ones."""
        is_enough = self._score(self._start).use <= _AIM
        if is_enough:
            yield self._start
        costs = self._costs()
        chain = self._chain(costs)
        last, place = len(chain) - 1, 0
        if not is_enough:
            place = self._first_within(chain, _AIM)
            if (floor := self._score(chain[place])).use > _AIM:
                self.best = min(floor, self._score(self._start), key=lambda each: each.use)
                if not all(each.holds for each in self.best.measures):
                    return
                place = self._first_within(chain, (1 + self.best.use) / 2)
            yield chain[place]
        noises = [self._likely_noise(mix, costs) for mix in chain]
        for most in [noises[place] / times for times in _FURTHER]:
            if place < last:
                place = next((p for p in range(place + 1, last) if noises[p] <= most), last)
                yield chain[place]

    def _first_within(self, chain: Sequence[Mix], aim: float) -> int:
        """Or else the last."""
        if self._score(self._start).use <= aim:
            return 0
        return bisect_left(chain, True, 0, len(chain) - 1, key=lambda m: self._score(m).use <= aim)

    def _likely_noise(self, mix: Mix, costs: Mapping[int, float]) -> float:
        """The noises of layers add up."""
        return sum(
            cost * self._units[unit].size / _QUIETER ** (mix[unit] - self._start[unit])
            for unit, cost in costs.items()
            if mix[unit] < self._widths
        )

    def _chain(self, costs: Mapping[int, float]) -> list[Mix]:
        """Each mix widens one layer more. In the last, one layer is still narrow."""
        order = sorted(costs, key=lambda unit: -costs[unit])
        chain, mix = [self._start], list(self._start)
        for width in range(1, self._widths + 1):
            for unit in order:
                if mix[unit] < width:
                    mix[unit] = width
                    if min(mix) < self._widths:
                        chain.append(tuple(mix))
        return chain

    def _costs(self) -> dict[int, float]:
        """For each layer, the noise that it makes when it alone is narrow, for its size."""
        units = [unit for unit, width in enumerate(self._start) if width < self._widths]
        _log.info("finding which of %d layers cost most", len(units))

        def cost(group: Sequence[int]) -> float:
            mix = tuple(w if unit in group else self._widths for unit, w in enumerate(self._start))
            return self._noise(self._glance(mix)) / sum(self._units[unit].size for unit in group)

        step = ceil(len(units) / _GROUPS)
        groups = [units[first : first + step] for first in range(0, len(units), step)]
        costs = {unit: own for group in groups for own in [cost(group)] for unit in group}
        if step > 1:
            for group in sorted(groups, key=lambda group: -costs[group[0]])[:_SPLIT_GROUPS]:
                costs |= {unit: cost([unit]) for unit in group}
        return costs

    def _noise(self, score: Score) -> float:
        """An output counts by how near to its bars the first mix came."""
        first = self._score(self._start)
        weights: dict[str, float] = {}
        for each in first.measures:
            weight = min(max(each.use, 0.01), 100) ** 2 / (first.noise[each.output] or 1)
            weights[each.output] = max(weight, weights.get(each.output, 0))
        return sum(weight * score.noise[output] for output, weight in weights.items())
