"""Finds by runs which sizes a model needs, where no trace or graph has told it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from math import lcm

from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import (
    Comparison,
    Condition,
    all_of,
    holds,
    negated,
    symbols_in_condition,
)
from remodeler.dims.expr import terms_of
from remodeler.dims.search import first_passing
from remodeler.search.runs import NEEDED, SPARE, Need, Runs, fixed_at

_LARGEST_STEP = 1024
_UNEVEN_STEPS = 20  # that leave a remainder
_MOST_OTHERS = 8
_STRIDE, _STEEPEST = 12, 16  # how far another symbol is moved, and how much further an edge may go
# In steps. Where sizes run and fail in turns of any length, one of these falls in a gap.
_WITNESSES = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33)


class _OutOfTime(Exception):
    pass


def limits_behind(runs: Runs, refused: Sizes, cause: str, sums: Sequence[Comparison]) -> list[Need]:
    """Conditions that rule the refused sizes out. At the least, they rule out those alone."""
    with suppress(_OutOfTime):
        for total in sums:
            if not holds(total, refused) and _keeps_sum(runs, total):
                return [Need(total, refused, cause)]
        origin = runs.base
        moved = [name for name in runs.dynamic if refused[name] != origin[name]]
        for name in sorted(moved, key=lambda name: refused[name] > origin[name]):
            line = _Line(runs, name, origin)
            if line.runs(refused[name]):
                origin = line.point(refused[name]) or origin
                continue
            found = line.limits(refused[name])
            if not all(holds(need.condition, refused) for need in found):
                return found
    differing = {name: size for name, size in refused.items() if size != runs.base[name]}
    return [Need(negated(fixed_at(differing or refused)), refused, cause)]


def _runs_at(runs: Runs, sizes: Sizes | None) -> bool:
    if not runs.has_time:
        raise _OutOfTime
    return sizes is not None and runs.can_afford(sizes, 4 * NEEDED) and not runs.refusal(sizes)


def _keeps_sum(runs: Runs, total: Comparison) -> bool:
    """The model runs at the sum, with either part the longer, and not at one more."""
    parts = [factors[0] for factors, scale in terms_of(total.dim) if factors and scale < 0]
    for lengths in ((5, 3), (3, 7)):
        wish = {n: runs.ranges[n].nearest(size) for n, size in zip(parts, lengths, strict=False)}
        for excess in (0, 1):
            sum_there = Comparison(total.dim - excess, "==")
            sizes = runs.served_near(wish, all_of([sum_there, fixed_at(wish)]))
            if _runs_at(runs, sizes) is bool(excess):
                return False
    return len(symbols_in_condition(total)) > 1


class _Line:
    """Runs that differ from `origin` in one symbol, and in what must move with it."""

    def __init__(self, runs: Runs, name: str, origin: Sizes) -> None:
        self._runs, self._name, self._origin, self._size = runs, name, origin, origin[name]
        self._others = [other for other in runs.dynamic if other != name]

    def point(self, size: int, changes: Sizes | None = None) -> Sizes | None:
        return self._runs.served_at({self._name: size, **(changes or {})}, self._origin)

    def runs(self, size: int, changes: Sizes | None = None) -> bool:
        return _runs_at(self._runs, self.point(size, changes))

    def limits(self, refused: int) -> list[Need]:
        if not self._moves() and (ties := self._ties()):
            return [self._need(tie, refused) for tie in ties]
        own, sign = symbol(self._name), 1 if refused > self._size else -1
        best: tuple[int, int, int | None] = self._size, 1, self._size
        for anchor, step in self._progressions():
            edge = self._edge(anchor, step, sign, refused)
            is_whole = edge is None or not self._resumes(anchor, step, sign, edge)
            if is_whole or abs((edge or 0) - anchor) > 2 * abs((best[2] or 0) - best[0]):
                best = anchor, step, edge
            if is_whole:
                break
        else:
            if best[2] == self._size and not self.runs(self._size - sign):
                return [self._need(Comparison(own - self._size, "=="), refused)]
        anchor, step, edge = best
        found = []
        if step > 1:
            between = next(
                (n for n in range(anchor + 1, anchor + step) if not self.runs(n)), refused
            )
            found.append(self._need(Comparison((own - anchor) % step, "=="), between))
        if edge is not None:
            slopes = dict(self._slopes(edge, sign * step))
            scale = lcm(*(slope.denominator for slope in slopes.values()))
            room = (int(scale * k) * (symbol(n) - self._origin[n]) for n, k in slopes.items())
            margin = scale * sign * (edge - own) + sum(room)
            found.append(self._need(Comparison(margin), edge + sign * step))
        return found

    def _need(self, condition: Condition, size: int) -> Need:
        sizes = self.point(size) or self._origin | {self._name: size}
        return Need(condition, sizes, self._runs.refusal(sizes) or "it fails at sizes beyond")

    def _moves(self, tie: Condition = True) -> bool:
        """A size of 1 proves nothing, since it is broadcast."""
        step = self._runs.ranges[self._name].step
        for size in (2 * self._size, self._size + step, self._size - step, self._size // 2):
            there = all_of([tie, fixed_at({self._name: size})])
            if size > 1 and _runs_at(self._runs, self._runs.served_near(self._origin, there)):
                return True
        return False

    def _ties(self) -> list[Comparison]:
        """With which others a symbol moves, that cannot move alone."""
        own, origin, size = symbol(self._name), self._origin, self._size
        alike = [Comparison(own - symbol(n), "==") for n in self._others if origin[n] == size]
        if alike and self._moves(all_of(alike)):
            for tie in list(alike):
                if self._moves(all_of(fewer := [each for each in alike if each != tie])):
                    alike = fewer
            return alike
        guesses = alike[:_MOST_OTHERS]
        for other in self._others[:_MOST_OTHERS]:
            (small, a), (large, b) = sorted([(size, self._name), (origin[other], other)])
            if 0 < small < large:
                if large % small == 0:
                    guesses.append(Comparison(symbol(b) - large // small * symbol(a), "=="))
                guesses.append(Comparison(symbol(b) - symbol(a) - (large - small), "=="))
        return list(islice(filter(self._moves, guesses), 1))

    def _progressions(self) -> Iterator[tuple[int, int]]:
        """Multiples first. An unpadded convolution before a reshape leaves a remainder."""
        size, known = self._size, self._runs.ranges[self._name].step
        steps = range(known, _LARGEST_STEP + 1, known)
        uneven = [step for step in steps if size % step]
        strides = [step for step in uneven if step.bit_count() == 1]
        likely = [step for step in uneven if step <= max(size, 16)]
        for anchor, step in chain(
            ((size, step) for step in steps if not size % step),
            ((size + -size % step, step) for step in strides),
            (
                (size, step)
                for step in sorted(likely, key=lambda n: n not in strides)[:_UNEVEN_STEPS]
            ),
        ):
            beside = (each for each in (anchor + step, anchor - step) if each > 1)
            if any(map(self.runs, beside)) and self.runs(anchor):
                yield anchor, step

    def _edge(self, anchor: int, step: int, sign: int, refused: int) -> int | None:
        """The last size that way which runs; None if none fails, up to the refused one."""
        allowed, last = self._runs.ranges[self._name], sign * (refused - anchor) // step

        def runs(count: int) -> bool:
            return self.runs(anchor + sign * count * step)

        passed = 0
        for count in sorted({*_WITNESSES, max(last, 1)}):
            size = anchor + sign * count * step
            is_cheap = self._runs.can_afford(self._origin | {self._name: size}, SPARE)
            if allowed.allows(size) and (count in (1, 2, last) or is_cheap):
                if not runs(count):
                    return anchor + sign * first_passing(runs, count, passed) * step
                passed = count
        return None

    def _resumes(self, anchor: int, step: int, sign: int, edge: int) -> bool:
        """Whether sizes run again past the edge, which is then a gap and no end."""
        if sign > 0:
            round_sizes = [2 * anchor, 3 * anchor, *(2 ** (edge.bit_length() + n) for n in (0, 1))]
        else:
            round_sizes = [anchor // 2, anchor // 4, 2 ** edge.bit_length() // 4]
        members = [size - (size - anchor) % step for size in round_sizes]
        members += [edge + sign * count * step for count in (2, 3, 4)]
        return any(self.runs(size) for size in members if sign * (size - edge) > 0 and size > 1)

    def _slopes(self, edge: int, step: int) -> Iterator[tuple[str, Fraction]]:
        """How far each other symbol moves the edge. A relation looks like a bound at one size."""
        for other in self._others[:_MOST_OTHERS]:
            size = self._origin[other]
            short = min(_STRIDE * abs(step), (size - 1) // 2)
            for distance in (_STRIDE * abs(step), -short, 2 * abs(step), -min(2, short), 1, -1):
                moved = distance and self._moved(edge, step, {other: size + distance})
                if moved and self._moved(edge, step, {other: size + 2 * distance}) == 2 * moved:
                    yield other, Fraction(moved * abs(step), distance)
                    break

    def _moved(self, edge: int, step: int, changes: Sizes) -> int:
        """By how many steps these changes move the edge outwards."""

        def runs(count: int) -> bool:
            return self.runs(edge + count * step, changes)

        return first_passing(runs, 2 * _STRIDE * _STEEPEST, 1) if runs(1) else 0
