"""Chooses the sizes to run every model at: the ends of its contract, and odd and even ones.

No guard of the model points at them, but exporters and runtimes go wrong there.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, cycle, islice
from math import inf

from remodeler.dims import Sizes
from remodeler.dims.conditions import Comparison, holds
from remodeler.model.naming import is_batch_name
from remodeler.search.limits import limits_behind
from remodeler.search.runs import NEEDED, SPARE, Need, Runs

_LARGE = 257
_MOST_LISTED = 16  # of enumerated sizes, or of symbols that are each moved alone
_MOST_LIMITS = 32
_DRAWS = 24

Goal = tuple[Sizes, float]  # with its share of the budget


class Goals:
    """Where a goal is refused, the limit behind it is found, and given to `on_limits`."""

    def __init__(
        self,
        runs: Runs,
        sums: Sequence[Comparison] = (),
        on_limits: Callable[[list[Need]], object] = list,
        *,
        are_optional: bool = False,
    ) -> None:
        self._are_optional = are_optional  # else the needed ones are run past the budget too
        self._runs, self._sums, self._on_limits = runs, sums, on_limits
        self.needs: list[Need] = []  # what the runs showed of the model, and no trace did

    def visit(self, *kinds: Callable[[Runs], Iterable[Goal]]) -> bool:
        """Runs the goals, anew after each limit that one meets. False if some still fail."""
        runs = self._runs
        for _ in range(_MOST_LIMITS):
            self._start_again()
            goals = (goal for kind in kinds for goal in kind(runs))
            if (refusal := next(filter(None, map(self._refusal, goals)), None)) is None:
                return True
            found = limits_behind(runs, *refusal, self._sums)
            self.needs += found
            runs.learn(*(need.condition for need in found))
            self._on_limits(found)
        return False

    def _start_again(self) -> None:
        """A model that takes 57 to 64 is narrowed to multiples, which its first run may not be."""
        runs = self._runs
        is_outside = runs.contract.objection(runs.base) or not holds(runs.servable, runs.base)
        if is_outside and (sizes := runs.served_near({})) and runs.attempt(sizes) is None:
            runs.base = sizes

    def _refusal(self, goal: Goal) -> tuple[Sizes, str] | None:
        runs, (wish, share) = self._runs, goal
        if (share < NEEDED or self._are_optional) and not runs.has_time:
            return None
        wish = runs.base | {n: runs.contract.ranges[n].nearest(size) for n, size in wish.items()}
        # A trace takes two sizes to be equal where one of them may be 1, and be broadcast.
        is_unserved = runs.contract.objection(wish) is None and not holds(runs.servable, wish)
        if is_unserved and 1 in wish.values() and runs.can_afford(wish, SPARE):
            runs.attempt(wish)
        sizes = runs.towards(wish, share)
        if sizes is None or (cause := runs.attempt(sizes)) is None:
            return None
        return sizes, cause


def usual_sizes(runs: Runs) -> Iterator[Goal]:
    ranges, base, rows, batches = runs.contract.ranges, runs.base, runs.contract.rows, runs.batches
    free = [name for name in runs.dynamic if not (rows and name in rows[0])]
    least = {name: ranges[name].least for name in free}
    lean = {name: least[name] for name in free if name in batches}
    long = [name for name in free if name not in batches] or free
    yield base, NEEDED
    yield least, NEEDED
    for parity in (1, 0):  # no two sizes alike, so that a swap of axes shows
        first = {n: 4 - parity if n in batches else (base[n] + 2) // 2 * 2 + parity for n in free}
        yield {name: first[name] + 2 * (i % 4) for i, name in enumerate(free)}, NEEDED
    yield lean | {n: max(4 * base[n], _LARGE) + 2 * i for i, n in enumerate(long)}, SPARE
    for name in (name for name in lean if not is_batch_name(name)):  # it may be a length
        yield {name: _LARGE}, SPARE
    for name in free[:_MOST_LISTED]:
        yield {name: least[name]}, NEEDED
        yield from (({name: size}, NEEDED) for size in spread(ranges[name].values or ()))
        if ranges[name].greatest != inf:
            top = {name: int(ranges[name].greatest)}
            is_shared = runs.contract.objection(base | lean | top)  # as `PAST + SEQ <= 1024`
            yield (least if is_shared else lean) | top, NEEDED
    yield from ((dict(rows[i]), NEEDED) for i in spread(range(len(rows))))


def larger_sizes(runs: Runs) -> Iterator[Goal]:
    """For a threshold that no trace shows, and that may lie anywhere."""
    lean = {name: runs.ranges[name].least for name in runs.batches}
    for name in runs.dynamic[:_MOST_LISTED]:
        for power in range(1, 3 if name in lean else 5):
            yield lean | {name: max(runs.base[name], 2) * 8**power + 1}, SPARE


def scattered_sizes(runs: Runs) -> Iterator[Goal]:
    """Corners, and sizes from within the ranges, to refute ranges that runs alone have found."""
    ranges, batches = runs.contract.ranges, runs.batches
    least = {name: ranges[name].least for name in runs.dynamic}
    tops = [(name, int(ranges[name].greatest)) for name in least if ranges[name].greatest < inf]
    for corner in (*islice(combinations(tops, 2), _MOST_LISTED), tops):
        yield least | dict(corner), SPARE
    draw = random.Random(0)
    for far in islice(cycle(least), _DRAWS):  # one at a time, to keep the runs cheap
        reach = {name: 2 if name in batches or name != far else 16 for name in least}
        ends = {n: (runs.base[n] + ranges[n].step * reach[n]) * (1 + reach[n] // 5) for n in least}
        yield (
            {n: draw.randint(least[n], int(min(ends[n], ranges[n].greatest))) for n in least},
            SPARE,
        )


def spread(items: Sequence[int]) -> list[int]:
    """All of a short list, and an even choice from a long one, with both its ends."""
    last = len(items) - 1
    if last < _MOST_LISTED:
        return list(items)
    return [items[i * last // (_MOST_LISTED - 1)] for i in range(_MOST_LISTED)]
