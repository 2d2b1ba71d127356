"""The search for what a model takes: equal symbols, frozen axes, multiples, and both ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from math import gcd

from remodeler.appliers.arrays import final_sizes
from remodeler.probing.runner import OverBudget, Runner

_LARGEST_MULTIPLE = 256
_UNEVEN_STEPS = 20  # tried where no divisor of the first size is the step
_WITNESSES = 5  # neighbouring sizes that must run before a step is believed
_FAR_ENOUGH = 2**16
_FAR_ENOUGH_BATCH = 64


@dataclass
class Finding:
    """About symbols that are one size. What is None was not reached within the budget."""

    symbols: list[str]
    frozen_at: int | None = None
    least: int | None = None
    greatest: int | None = None
    step: int = 1
    remainder: int = 0  # of each size that runs, over the step
    largest_run: int = 0
    # Why each limit is one: the model's own words, or the graph's.
    evidence: list[str] = field(default_factory=list)


def probe(runner: Runner) -> list[Finding]:
    """The cheap questions first, for every symbol, so that one long search cannot starve them."""
    searches = [_Search(runner, group) for group in _groups(runner)]
    for question in (_Search.find_step, _Search.find_least, _Search.follow_hints):
        for search in searches:
            with suppress(OverBudget):
                question(search)
    growing = [search.grow() for search in searches]
    while growing:  # in turns
        growing = [steps for steps in growing if next(steps, False)]
    return [search.finding for search in searches]


def _other_sizes(size: int) -> list[int]:
    return [other for other in (2 * size, size + 1, size - 1, size // 2) if other > 1]


def _groups(runner: Runner) -> Iterator[list[str]]:
    """A symbol that cannot move alone may move with others. 1 proves nothing: it broadcasts."""

    def moves(group: list[str]) -> bool:
        for size in _other_sizes(runner.base[group[0]]):
            with suppress(OverBudget):
                if runner.refusal(dict.fromkeys(group, size)) is None:
                    return True
        return False

    total = runner.trials.total
    grouped = {total.name} if total else set()
    stuck = [name for name in runner.base if name not in grouped and not moves([name])]
    for name in runner.base:
        if name in grouped:
            continue
        alike = [
            n
            for n in stuck
            if n != name and n not in grouped and runner.base[n] == runner.base[name]
        ]
        options = (
            ([name, *alike], *([name, other] for other in alike)) if name in stuck and alike else ()
        )
        group = next(filter(moves, options), [name])
        for other in group[1:]:
            if len(group) > 2 and moves(fewer := [n for n in group if n != other]):
                group = fewer
        grouped.update(group)
        yield group


class _Search:
    def __init__(self, runner: Runner, group: list[str]) -> None:
        self.runner, self.group = runner, group
        self.base = runner.base[group[0]]
        self.finding = Finding(group, largest_run=self.base)
        self.is_open = False  # whether a step is known, and so there are ends to look for

    def runs(self, size: int) -> bool:
        runs = self.runner.refusal(dict.fromkeys(self.group, size)) is None
        if runs:
            self.finding.largest_run = max(self.finding.largest_run, size)
        return runs

    def note_refusal(self, size: int) -> None:
        changes = dict.fromkeys(self.group, size)
        cause = self.runner.objection(changes) or self.runner.refusal(changes)
        self.finding.evidence.append(f"{size} fails: {cause}")

    def _steps(self) -> Iterator[int]:
        """Divisors first. An unpadded convolution before a reshape leaves a remainder."""
        steps = range(1, min(self.base, _LARGEST_MULTIPLE) + 1)
        uneven = (
            step
            for step in sorted(steps, key=lambda step: step.bit_count() > 1)
            if self.base % step
            and not self.runner.objection(dict.fromkeys(self.group, self.base + step))
        )
        return chain(
            (step for step in steps if not self.base % step), islice(uneven, _UNEVEN_STEPS)
        )

    def _down(self, size: int) -> int:
        """To a whole number of steps from the first size."""
        return size - (size - self.base) % self.finding.step

    def find_step(self) -> None:
        base = self.base
        for step in self._steps():
            above = [base + step * i for i in range(1, _WITNESSES + 1)]
            below = [base - step * i for i in range(1, _WITNESSES + 1)]
            if all(map(self.runs, above)) or (below[-1] > 1 and all(map(self.runs, below))):
                self.finding.step, self.finding.remainder, self.is_open = step, base % step, True
                if step > 1:
                    self.note_refusal(
                        next(n for n in range(base + 1, base + 6) if not self.runs(n))
                    )
                return
        if others := [size for size in _other_sizes(base) if self.runs(size)]:
            # A window too narrow to hold the witnesses.
            self.finding.step, self.is_open = gcd(base, *others), True
        else:
            self.finding.frozen_at = base
            self.note_refusal(base + 1)

    def find_least(self) -> None:
        if not self.is_open:
            return
        step = self.finding.step

        def runs_from(size: int) -> bool:
            return self.runs(size) and (size == self.base or self.runs(size + step))

        # By halves, since the smallest sizes can run by broadcasting where larger ones do not.
        least = self.base
        while least > step:
            lower = max(self._down(least // 2), self._down(step))
            if not runs_from(lower):
                least = self._edge(runs_from, least, lower)
                break
            least = lower
        self.finding.least = least
        if least > step:
            self.note_refusal(least - step)

    def follow_hints(self) -> None:
        """The graph or a trace may know the limit, which spares a search for it."""
        plan, step = self.runner.plan, self.finding.step
        hints = [final_sizes(plan, sizes) for sizes in self.runner.source.suspects]
        for size in sorted({hint[name] for hint in hints for name in self.group if name in hint}):
            size = self._down(size + step - 1)
            while self.is_open and self.finding.largest_run < size:
                self._reach(min(size, self._down(2 * self.finding.largest_run)))

    def grow(self) -> Iterator[bool]:
        finding = self.finding
        far = _FAR_ENOUGH_BATCH if self.runner.trials.is_batch(self.group[0]) else _FAR_ENOUGH
        with suppress(OverBudget):
            while self.is_open and finding.largest_run < far:
                self._reach(self._down(2 * finding.largest_run))
                yield True

    def _reach(self, size: int) -> None:
        if not self.runs(size):
            self._settle_greatest(size)

    def _settle_greatest(self, refused: int) -> None:
        step, good = self.finding.step, self._down(self.finding.largest_run)
        greatest = (
            refused - step if self.runs(refused - step) else self._edge(self.runs, good, refused)
        )
        self.finding.greatest, self.is_open = greatest, False
        self.note_refusal(greatest + step)

    def _edge(self, runs: Callable[[int], bool], good: int, bad: int) -> int:
        """The last size that runs on the way from `good` to `bad`."""
        step = self.finding.step
        while abs(good - bad) > step:
            middle = self._down((good + bad) // 2)
            good, bad = (middle, bad) if runs(middle) else (good, middle)
        return good
