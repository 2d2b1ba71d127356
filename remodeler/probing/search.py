"""The search along one symbol: its step, and both its ends.

What the graph requires is proven for every size. What only runs show is found by bisection.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from remodeler.appliers.arrays import final_sizes
from remodeler.dims import symbol
from remodeler.dims.conditions import holds, negated, rewritten
from remodeler.dims.search import Undecided, find_sizes, first_passing
from remodeler.model.sizes import SymbolRange
from remodeler.probing.runner import OverBudget, Runner

_LARGEST_STEP = 1024
_UNEVEN_STEPS = 20  # that leave a remainder, and are tried by running
_NEXT_STEPS = 8
# In steps. Where sizes run and fail in turns of any length, one of these falls in a gap.
_WITNESSES = (*range(1, _NEXT_STEPS + 1), *(2**k + odd for k in range(4, 13) for odd in (0, 1)))
_FEWEST_WITNESSES = 5
_FARTHEST_WITNESS = 257  # that is run, in sizes
_FARTHEST_BATCH = 17
_FAR_ENOUGH = 2**16
_FAR_ENOUGH_BATCH = 64
_SCANNED = 4096  # steps, where a proof is out of reach


@dataclass
class Finding:
    """About one free symbol. An end that is None was not found."""

    name: str
    anchor: int  # a size that runs; all others are whole steps from it
    largest_run: int
    is_frozen: bool = False
    least: int | None = None
    greatest: int | None = None
    step: int = 1
    # Why each limit is one, by its key: the model's own words, or the graph's.
    evidence: dict[str, str] = field(default_factory=dict)

    def member(self, steps: int) -> int:
        return self.anchor + steps * self.step

    def steps_to(self, size: int) -> int:
        """Rounded down."""
        return (size - self.anchor) // self.step


class _Stretch(NamedTuple):
    """The witnesses that ran on both sides of an anchor, between the first two that fail."""

    anchor: int
    step: int
    sizes: list[int]
    below: int
    above: int | None

    @property
    def span(self) -> int:
        return max(self.sizes) - min(self.sizes)


class Search:
    def __init__(self, runner: Runner, name: str) -> None:
        self.runner, self.name, self.base = runner, name, runner.base[name]
        self.required = runner.ties.own[name]
        self.finding = Finding(name, self.base, self.base)
        self.is_open = False  # whether a step is known, and the upper end is still to be run

    def runs(self, size: int) -> bool:
        return size > 0 and self.runner.refusal({self.name: size}) is None

    def explain_limit(self, key: str, size: int) -> None:
        changes = {self.name: size}
        cause = self.runner.objection(changes) or self.runner.refusal(changes)
        if cause:
            self.finding.evidence[key] = f"{size} fails: {cause}"

    def find_step(self) -> None:
        """The first step that meets no gap, or else the one that reaches furthest."""
        finding, best = self.finding, _Stretch(self.base, 1, [self.base], self.base, self.base)
        for anchor, step in self._progressions():
            try:
                best = self._better(best, anchor, step)
            except OverBudget:
                if step == 1 or self.runner.seconds_left <= 0:
                    raise
            if best.above is None:
                break
        finding.anchor, finding.step, finding.largest_run = best.anchor, best.step, max(best.sizes)
        finding.is_frozen, self.is_open = not best.span, bool(best.span)
        if finding.is_frozen or finding.step > 1:
            between = range(best.anchor + 1, best.anchor + max(best.step, 2))
            self.explain_limit("step", next((n for n in between if not self.runs(n)), best.anchor))

    def _better(self, best: _Stretch, anchor: int, step: int) -> _Stretch:
        up, down = ((best.above or anchor) - anchor) // step + 1, (anchor - best.below) // step + 1
        outer = (size for size in (anchor + up * step, anchor - down * step) if size > 1)
        if not (self._may_run(anchor) and any(map(self.runs, outer)) and self.runs(anchor)):
            return best
        found = self._stretch(anchor, step)
        is_longer = found.span > 2 * best.span and (len(found.sizes) > 2 or not best.span)
        return found if found.above is None or is_longer else best

    def find_ends(self) -> None:
        if not self.is_open:
            return
        finding = self.finding
        lowest = finding.steps_to(0) + 1
        floor, ceiling = self._proven(-1, -lowest), self._proven(1, None)
        if ceiling is not None:
            finding.greatest = finding.member(ceiling)
            finding.largest_run = min(finding.largest_run, finding.greatest)
            self.explain_limit("max", finding.member(ceiling + 1))

        def runs_from(steps: int) -> bool:
            return self.runs(finding.member(steps)) and self.runs(finding.member(steps + 1))

        # By halves, since the smallest sizes can run by broadcasting where larger ones do not.
        least, bottom = 0, lowest if floor is None else -floor
        while least > bottom:
            lower = max(finding.steps_to(finding.member(least) // 2), bottom)
            if not runs_from(lower):
                least = first_passing(runs_from, lower, least)
                break
            least = lower
        finding.least = finding.member(least)
        if least > lowest:
            self.explain_limit("min", finding.member(least - 1))

    def follow_hints(self) -> None:
        """The graph or a trace may know the limit, which spares a search for it."""
        hints = [final_sizes(self.runner.plan, sizes) for sizes in self.runner.source.suspects]
        names = self.runner.ties.equals(self.name)
        for size in sorted({hint[name] for hint in hints for name in names if name in hint}):
            while self.is_open and self.finding.largest_run < size:
                self._reach(min(size + self.finding.step - 1, 2 * self.finding.largest_run))

    def grow(self) -> Iterator[bool]:
        finding = self.finding
        far = _FAR_ENOUGH_BATCH if self.runner.trials.is_batch(self.name) else _FAR_ENOUGH
        with suppress(OverBudget):
            while self.is_open and finding.largest_run < far:
                self._reach(2 * finding.largest_run)
                yield True

    def look_past_the_runs(self) -> None:
        """A limit that is too dear to run may still show without a run."""
        finding = self.finding
        far = finding.steps_to(finding.greatest or 16 * _FAR_ENOUGH)

        def is_allowed(steps: int) -> bool:
            return not self.runner.objection({self.name: finding.member(steps)})

        if self.is_open and finding.member(far) > finding.largest_run and not is_allowed(far):
            self.end_at(first_passing(is_allowed, far, finding.steps_to(finding.largest_run)))

    def end_at(self, steps: int) -> None:
        finding = self.finding
        finding.greatest, self.is_open = finding.member(steps), False
        finding.largest_run = min(finding.largest_run, finding.greatest)
        self.explain_limit("max", finding.member(steps + 1))

    def _reach(self, size: int) -> None:
        finding = self.finding
        good = finding.steps_to(finding.largest_run)
        steps = max(finding.steps_to(min(size, finding.greatest or size)), good + 1)

        def runs(steps: int) -> bool:
            return self.runs(finding.member(steps))

        if finding.largest_run == finding.greatest:
            self.is_open = False
        elif runs(steps):
            finding.largest_run = finding.member(steps)
        else:
            last = steps - 1 if runs(steps - 1) else first_passing(runs, steps - 1, good)
            finding.largest_run = finding.member(last)
            self.end_at(last)

    def _may_run(self, size: int) -> bool:
        return holds(self.required, {self.name: size})

    def _progressions(self) -> Iterator[tuple[int, int]]:
        """Multiples first. An unpadded convolution before a reshape leaves a remainder."""
        base, steps = self.base, range(1, _LARGEST_STEP + 1)
        uneven = sorted((step for step in steps if base % step), key=lambda n: n.bit_count() > 1)
        strides = [step for step in uneven if step.bit_count() == 1]
        likely = (
            step
            for step in uneven
            if self.required is not True or step <= max(base, 16)
            if any(
                size > 1 and not self.runner.objection({self.name: size})
                for size in (base + step, base - step)
            )
        )
        return chain(
            ((base, step) for step in steps if not base % step),
            ((base + -base % step, step) for step in strides),
            (
                (base, step)
                for step in islice(likely, _UNEVEN_STEPS if self.required is True else None)
            ),
        )

    def _stretch(self, anchor: int, step: int) -> _Stretch:
        sizes = [anchor]
        reach = _FARTHEST_BATCH if self.runner.trials.is_batch(self.name) else _FARTHEST_WITNESS

        def passes(count: int) -> bool:
            size = anchor + count * step
            if size <= 1 or not self._may_run(size):
                return False
            try:
                if abs(count) <= _NEXT_STEPS or abs(count) * step <= reach:
                    if not self.runs(size):
                        return False
                    sizes.append(size)
            except OverBudget:
                if len(sizes) <= _FEWEST_WITNESSES:
                    raise
            return True

        above = next((anchor + count * step for count in _WITNESSES if not passes(count)), None)
        below = next((anchor - count * step for count in _WITNESSES if not passes(-count)), 0)
        return _Stretch(anchor, step, sizes, below, above)

    def _proven(self, sign: int, most: int | None) -> int | None:
        """How many steps that way all meet the graph's requirements; None for all up to `most`."""
        finding = self.finding
        size = finding.anchor + sign * finding.step * symbol(self.name)
        broken = negated(rewritten(self.required, {self.name: size}))

        def fault_within(steps: int | None) -> int | None:
            found = find_sizes(broken, {self.name: SymbolRange(min=0, max=steps)})
            return None if found is None else found[self.name]

        try:
            fault = fault_within(most)
            return fault and first_passing(lambda n: fault_within(n) is None, fault, 0)
        except Undecided:
            scanned = range(min(most or _SCANNED, _SCANNED) + 1)
            return next((n - 1 for n in scanned if holds(broken, {self.name: n})), scanned[-1])
