"""The sizes at which every artifact is run: the ends of the contract, and odd and even ones.

No guard of the source points at them, but exporters and runtimes go wrong there.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from remodeler.contracts.trials import spread
from remodeler.dims import Sizes
from remodeler.dims.conditions import all_of, holds
from remodeler.model.naming import is_batch_name
from remodeler.verification.limits import limits_behind
from remodeler.verification.regions import Need
from remodeler.verification.sampling import NEEDED, SPARE, Sampler

_LARGE = 257
_MOST_SYMBOLS = 16  # that are each moved alone


class Goals:
    """`needs` are what the runs showed of the source, and no trace did."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.needs: list[Need] = []
        self.notes: list[str] = []
        self._batches = sampler.batches
        for goal, share in self._goals():
            self._run(goal, share)
        for name in sampler.dynamic:
            top, seen = (
                sampler.contract.ranges[name].greatest,
                max(s.sizes[name] for s in sampler.allowed()),
            )
            if seen < top < inf and not sampler.can_afford(sampler.base | {name: int(top)}):
                self.notes.append(
                    f"{name}={top} is too large to run within `--budget`, so {name}={seen} was"
                )

    def climb(self) -> None:
        """Ever larger sizes, for a threshold that no trace shows, and that may lie anywhere."""
        base, ranges = self._sampler.base, self._sampler.ranges
        lean = {name: ranges[name].least for name in self._batches}
        for name in self._sampler.dynamic[:_MOST_SYMBOLS]:
            for power in range(1, 3 if name in lean else 5):
                self._run(lean | {name: max(base[name], 2) * 8**power + 1}, SPARE)

    def _goals(self) -> Iterator[tuple[Sizes, float]]:
        sampler, batches = self._sampler, self._batches
        ranges, base, rows = sampler.contract.ranges, sampler.base, sampler.contract.rows
        free = [name for name in sampler.dynamic if not (rows and name in rows[0])]
        lean = {name: ranges[name].least for name in free if name in batches}
        long = [name for name in free if name not in batches] or free
        yield {name: ranges[name].least for name in free}, NEEDED
        for parity in (1, 0):  # no two sizes alike, so that a swap of axes shows
            first = {
                n: 4 - parity if n in batches else (base[n] + 2) // 2 * 2 + parity for n in free
            }
            yield {name: first[name] + 2 * (i % 4) for i, name in enumerate(free)}, NEEDED
        yield lean | {n: max(4 * base[n], _LARGE) + 2 * i for i, n in enumerate(long)}, SPARE
        for name in (name for name in lean if not is_batch_name(name)):  # it may be a length
            yield {name: _LARGE}, SPARE
        for name in free[:_MOST_SYMBOLS]:
            yield {name: ranges[name].least}, NEEDED
            yield from (({name: size}, NEEDED) for size in spread(ranges[name].values or ()))
            if ranges[name].greatest != inf:
                least = {other: ranges[other].least for other in free}
                top = {name: int(ranges[name].greatest)}
                # As where `PAST + SEQ <= 1024`.
                yield (
                    (least if sampler.contract.objection(base | lean | top) else lean) | top,
                    NEEDED,
                )
        yield from ((dict(rows[i]), NEEDED) for i in spread(range(len(rows))))

    def _run(self, goal: Sizes, share: float) -> None:
        sampler = self._sampler
        ranges = sampler.contract.ranges
        goal = sampler.base | {name: ranges[name].nearest(size) for name, size in goal.items()}
        # A trace takes two sizes to be equal where one of them may be 1, and be broadcast.
        is_unserved = sampler.contract.objection(goal) is None and not holds(sampler.servable, goal)
        if is_unserved and 1 in goal.values() and sampler.can_afford(goal, SPARE):
            sampler.attempt(goal)
        for _ in range(2 * len(goal) + 1):
            sizes = sampler.towards(goal, share)
            if sizes is None or (cause := sampler.attempt(sizes)) is None:
                break
            found = limits_behind(sampler, sizes, cause)
            self.needs += found
            sampler.servable = all_of([sampler.servable, *(need.condition for need in found)])
