"""Which sizes to run a model at, and what to try next when it refuses them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice
from math import inf, prod
from typing import NamedTuple

from remodeler.contracts.contract import Contract
from remodeler.contracts.solving import allowed_sizes
from remodeler.dims import Sizes, evaluate
from remodeler.dims.search import Undecided
from remodeler.model.errors import RemodelerError
from remodeler.model.naming import likely_batches
from remodeler.model.spelling import quoted

# Where nothing says at which sizes a model runs, these are the likeliest.
ROUND_SIZES = (64, 32, 128, 224, 256, 512, 96, 160, 320, 640, 1024, 16, 8, 4, 2)
# Where no round size suits a graph, and the nearest that does is past a table's end.
SHORT_SIZES = (32, 16, 8, 2)

_LARGE = 257
LONGEST_AXIS = 4096  # attention over more than this takes gigabytes
_MOST_ELEMENTS = 2**22
_MOST_LISTED = 16  # of enumerated sizes, or of symbols that are each moved alone


class Refusal(NamedTuple):
    sizes: Sizes
    cause: str


class Total(NamedTuple):
    """A symbol that is the sum of two others, as a mask's length is of a cache's and a query's."""

    name: str
    parts: tuple[str, str]


def default_sizes(contract: Contract, example: Mapping[str, int], *, floor: int = 0) -> Sizes:
    """The declared defaults, or else the example's sizes; from `floor` up where that is allowed."""
    sizes = {}
    for name, allowed in contract.ranges.items():
        wanted = example[name] if allowed.default is None else allowed.default
        sizes[name] = allowed.nearest(max(wanted, floor))
    rows = sorted(contract.rows, key=lambda row: min(row.values()) < floor)
    try:
        found = allowed_sizes(contract.asserted, contract.ranges, rows, sizes)
    except Undecided:
        found = None
    if found is None:
        raise RemodelerError(
            f"no sizes were found that keep the assertions of {quoted(contract.signature.name)}: "
            "give each symbol a `default` that does"
        )
    return found


class Trials:
    """Walks a contract's sizes. `attempt` runs the model, and returns why it refused, if it did."""

    def __init__(
        self, contract: Contract, example: Sizes, attempt: Callable[[Sizes], str | None]
    ) -> None:
        self.contract, self.example, self.attempt = contract, example, attempt
        self.accepted: list[Sizes] = []
        self.refused: list[Refusal] = []  # the goals that were missed, and not each detour
        self.too_large: list[Sizes] = []
        self.total: Total | None = None  # found by `start`, and then kept in every trial
        self._causes: dict[tuple[int, ...], str | None] = {}
        self._base: Sizes = {}
        ranges = contract.ranges
        self.dynamic = [name for name in ranges if ranges[name].least != ranges[name].greatest]

    def is_batch(self, name: str) -> bool:
        """Batches are tried small. One with no telling name is small, and first in a tensor."""
        shapes = (tensor.shape for tensor in self.contract.signature.inputs)
        return name in likely_batches(shapes, self.example)

    def start(self, floor: int = 0) -> Sizes | None:
        """The default, or failing that, sizes near it at which the model runs."""
        default = default_sizes(self.contract, self.example, floor=floor)
        ranges = self.contract.ranges
        known = {name: ranges[name].nearest(max(self.example[name], floor)) for name in ranges}
        # Symbols that are equal in the example may have to be equal everywhere.
        moved = {self.example[n]: size for n, size in default.items() if size != known[n]}
        tied = {name: moved.get(self.example[name], size) for name, size in default.items()}
        if self._starts(default, is_goal=True):
            return default
        long = [name for name in ranges if not self.is_batch(name)]

        def level(size: int) -> Sizes:
            return known | {name: ranges[name].nearest(size) for name in long}

        for sizes in chain([tied, known], self._scaled(known), map(level, ROUND_SIZES)):
            if self._starts(sizes):
                return self._base
        totals = (Total(n, pair) for n in long for pair in combinations(long, 2) if n not in pair)
        for total in islice(totals, _MOST_LISTED):
            self.total, parts = total, zip(total.parts, (5, 3), strict=True)
            if self._starts(known | {name: ranges[name].nearest(size) for name, size in parts}):
                return self._base
        self.total = None
        return self._base if self._starts(level(1)) else None  # last, since 1 broadcasts

    def _starts(self, sizes: Sizes, *, is_goal: bool = False) -> bool:
        if runs := self._runs(sizes, is_goal=is_goal):
            self._base = self.completed(sizes)
        return runs

    def completed(self, sizes: Sizes) -> Sizes:
        if self.total is None:
            return sizes
        return sizes | {self.total.name: sum(sizes[part] for part in self.total.parts)}

    def explore(self, suspects: Sequence[Sizes] = ()) -> None:
        """After `start`: the minimum, odd, even and large sizes, and those under suspicion."""
        for goal in self._goals(suspects):
            wanted = {**self._base, **{n: self.contract.ranges[n].nearest(goal[n]) for n in goal}}
            if not self.affordable(wanted):
                self.too_large.append(goal)
            elif not self._runs(wanted, is_goal=True):
                self._approach(wanted)
        for name in self.stuck():
            self._approach({**self._base, name: self._other_size(name)})

    def notes(self) -> list[str]:
        if self.total is None:
            return []
        name, parts = quoted(self.total.name), quoted(" + ".join(self.total.parts))
        return [f"{name} was kept at {parts}, since the source refuses the other sizes tried"]

    def stuck(self) -> list[str]:
        """The dynamic symbols that have run at one size only."""
        return [name for name in self.dynamic if len({sizes[name] for sizes in self.accepted}) < 2]

    def _goals(self, suspects: Sequence[Sizes]) -> Iterator[Sizes]:
        ranges, base, rows = self.contract.ranges, self._base, self.contract.rows
        free = [name for name in self.dynamic if not (rows and name in rows[0])]
        yield {name: ranges[name].least for name in free}
        yield self._distinct(free, lambda name: 3 if self.is_batch(name) else (base[name] + 2) | 1)
        yield self._distinct(
            free, lambda name: 4 if self.is_batch(name) else base[name] // 4 * 6 + 6
        )
        long = [name for name in free if not self.is_batch(name)] or free
        large = self._distinct(long, lambda name: max(4 * base[name], _LARGE))
        while not self.affordable({**base, **large}) and large != {n: base[n] for n in large}:
            large = {
                name: base[name] + int((size - base[name]) * 0.7) for name, size in large.items()
            }
        yield large
        for name in free[:_MOST_LISTED]:
            yield {name: ranges[name].least}
            if ranges[name].greatest != inf:
                lean = {other: ranges[other].least for other in free if self.is_batch(other)}
                top = {**lean, name: int(ranges[name].greatest)}
                if self.contract.objection({**base, **top}):  # as by `PAST + SEQ <= 1024`
                    top = {**{other: ranges[other].least for other in free}, **top}
                yield top
            yield from ({name: size} for size in spread(ranges[name].values or ()))
        yield from (dict(rows[i]) for i in spread(range(len(rows))))
        for sizes in suspects:
            if all(name in free and ranges[name].allows(size) for name, size in sizes.items()):
                yield sizes

    def _distinct(self, names: list[str], wish: Callable[[str], int]) -> Sizes:
        """A size for each symbol, near the wish and of its parity, and no two the same."""
        sizes: Sizes = {}
        for name in names:
            allowed = self.contract.ranges[name]
            first = wish(name)
            if first > allowed.greatest:  # count down from the top
                first = int(allowed.greatest) - (first - int(allowed.greatest)) % 2
            first = max(first, allowed.least + (allowed.least - first) % 2)
            options = chain(range(first, first + 2 * len(names) + 2, 2), range(first, 0, -2)[:64])
            taken = {*sizes.values(), self._base[name]}
            fresh = (s for s in map(allowed.nearest, options) if s not in taken)
            sizes[name] = next(fresh, allowed.nearest(first))
        return sizes

    def _approach(self, goal: Sizes) -> None:
        """Move one symbol at a time, or those that are equal at the start, as near as it goes."""
        here, settled = dict(self._base), set[str]()
        for name in self.dynamic:
            if name in settled or goal[name] == here[name]:
                continue
            alike = [
                n for n in self.dynamic if self._base[n] == self._base[name] and n not in settled
            ]
            kin = [n for n in alike if self.is_batch(n) == self.is_batch(name)]
            pairs = [[name, other] for other in kin[:4] if other != name]
            moves = (
                (group, size)
                for size in self._detours(name, goal[name])
                for group in ([name], kin, alike, *pairs)
            )
            for group, size in moves:
                there = {**here, **dict.fromkeys(group, size)}
                if self.affordable(there) and self._runs(there):
                    here = there
                    settled.update(group)
                    break
        if here == self._base:
            any(self._runs(sizes) for sizes in self._scaled(here) if self.affordable(sizes))

    def _detours(self, name: str, goal: int) -> list[int]:
        base = self._base[name]
        # Whatever multiple the model needs, the size at which it ran is one.
        divisors = list(islice((d for d in range(2, min(base, 1024) + 1) if base % d == 0), 12))
        sizes = [goal, *(goal + -goal % d for d in divisors)]
        sizes += [base + (goal - base) // part for part in (2, 4, 8)]
        sizes += [base + (d if goal > base else -d) for d in (1, *divisors)]
        sizes = [self.contract.ranges[name].nearest(size) for size in (*sizes, 2 * base)]
        return [size for size in dict.fromkeys(sizes) if size != base]

    def _scaled(self, sizes: Sizes) -> Iterator[Sizes]:
        """All sizes at once, which keeps a ratio that the model may need between them."""
        for factor in (2, 3):
            yield {n: self.contract.ranges[n].nearest(size * factor) for n, size in sizes.items()}

    def _other_size(self, name: str) -> int:
        allowed, base = self.contract.ranges[name], self._base[name]
        return allowed.nearest(base + 1) if base < allowed.greatest else allowed.least

    def affordable(self, sizes: Sizes) -> bool:
        if any(size > max(LONGEST_AXIS, 2 * self._base[name]) for name, size in sizes.items()):
            return False
        return self.elements(sizes) <= max(_MOST_ELEMENTS, 8 * self.elements(self._base))

    def elements(self, sizes: Sizes) -> int:
        shapes = (tensor.shape for tensor in self.contract.signature.inputs)
        return sum(prod(evaluate(dim or 0, sizes) for dim in shape) for shape in shapes)

    def _runs(self, sizes: Sizes, *, is_goal: bool = False) -> bool:
        sizes = self.completed(sizes)
        if self.contract.objection(sizes):
            return False
        key = tuple(sizes[name] for name in self.contract.ranges)
        if key not in self._causes:
            self._causes[key] = self.attempt(sizes)
            if self._causes[key] is None:
                self.accepted.append(sizes)
        cause = self._causes[key]
        if cause is not None and is_goal and Refusal(sizes, cause) not in self.refused:
            self.refused.append(Refusal(sizes, cause))
        return cause is None


def spread(items: Sequence[int]) -> list[int]:
    """All of a short list, and an even choice from a long one, with both its ends."""
    last = len(items) - 1
    if last < _MOST_LISTED:
        return list(items)
    return [items[i * last // (_MOST_LISTED - 1)] for i in range(_MOST_LISTED)]
