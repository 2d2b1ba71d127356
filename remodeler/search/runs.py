"""Runs a model at chosen sizes. Each run is made once, and only within the budget."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NamedTuple

from remodeler.contracts.contract import Contract
from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import AllOf, AnyOf, Comparison, Condition, all_of
from remodeler.dims.search import Undecided, find_sizes, first_passing
from remodeler.model.budget import Budget
from remodeler.model.naming import likely_batches
from remodeler.model.signature import SubnetSignature
from remodeler.model.sizes import SymbolRange
from remodeler.search.costs import Cost, Timing, cost_by_timings

LARGEST_SIZE = 2**31 - 1  # no runtime indexes a longer axis
# The parts of the budget for one run: one that settles something, and one that only adds variety.
NEEDED, SPARE = 1 / 20, 1 / 200
_EFFORT = 4000  # a trace has many guards, and each gets a search


class Need(NamedTuple):
    """What a model asks of its sizes, with sizes that it refuses for that, and its words."""

    condition: Condition
    refused: Sizes
    cause: str


class Runs(ABC):
    """A subclass says how to run the model, and what that would cost.

    Attributes:
        base: The sizes of the first run. All others are chosen near them.
        servable: As far as is known, the model runs at the sizes that meet this.
        accepted: The sizes at which it did run.
    """

    def __init__(self, signature: SubnetSignature, budget: Budget) -> None:
        self.budget, self._began = budget, time.process_time()
        self.keep_within(signature)
        self.base: Sizes = {}
        self.servable: Condition = True
        self.accepted: list[Sizes] = []
        self._causes: dict[tuple[int, ...], str | None] = {}
        self._timings: list[Timing] = []

    @abstractmethod
    def _refusal(self, sizes: Sizes) -> str | None:
        """Runs the model, and returns why it refused, if it did."""

    @abstractmethod
    def _estimate(self, sizes: Sizes) -> Cost:
        """As far as the shapes of its tensors tell."""

    @property
    @abstractmethod
    def _is_timed(self) -> bool:
        """Whether it has other work too, which must be judged by the runs so far."""

    def keep_within(self, signature: SubnetSignature) -> None:
        self.contract = Contract(signature)
        limit = SymbolRange.model_construct(min=0, max=LARGEST_SIZE)
        self.ranges = {name: own.intersect(limit) for name, own in self.contract.ranges.items()}
        self.dynamic = [name for name, own in self.ranges.items() if own.least < own.greatest]

    @property
    def batches(self) -> set[str]:
        """The symbols that are likely to be batches, and are tried small."""
        return likely_batches((t.shape for t in self.contract.signature.inputs), self.base)

    @property
    def count(self) -> int:
        return len(self._causes)

    @property
    def has_time(self) -> bool:
        return time.process_time() - self._began < self.budget.seconds

    def refusal(self, sizes: Sizes) -> str | None:
        """Why the model does not run at these sizes; None if it does."""
        if self._key(sizes) not in self._causes:
            began = time.thread_time()
            self._record(sizes, self._refusal(sizes), began)
        return self._causes[self._key(sizes)]

    def attempt(self, sizes: Sizes) -> str | None:
        """The same, for sizes whose results a subclass may want to keep."""
        return self.refusal(sizes)

    def _key(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes[name] for name in self.ranges)

    def _record(self, sizes: Sizes, cause: str | None, began: float) -> None:
        self._causes[self._key(sizes)] = cause
        if cause is None:
            self.accepted.append(sizes)
            self._timings.append(Timing(sizes, max(time.thread_time() - began, 1e-4)))

    def learn(self, *conditions: Condition) -> None:
        self.servable = all_of([self.servable, *conditions])

    def find(self, condition: Condition, near: Sizes | None = None) -> Sizes | None:
        """Sizes within the contract. Raises `Undecided`."""
        wanted = all_of([condition, self.contract.condition])
        return find_sizes(wanted, self.ranges, self.base | (near or {}), _EFFORT)

    def served_near(self, wish: Sizes, condition: Condition = True) -> Sizes | None:
        for servable in dict.fromkeys([without_broadcasts(self.servable), self.servable]):
            with suppress(Undecided):
                if (sizes := self.find(all_of([condition, servable]), wish)) is not None:
                    return sizes
        return None

    def served_at(self, fixed: Sizes, near: Sizes | None = None) -> Sizes | None:
        """With the other symbols moved only as far as they must be."""
        return self.served_near((near or {}) | fixed, fixed_at(fixed))

    def nearest(self, condition: Condition) -> Sizes | None:
        """Served sizes that are no further from the first than they must be, to name a limit."""
        sizes = self.served_near({}, condition)
        for name in self.base:
            sizes = sizes and self._pulled_in(name, sizes, condition)
        return sizes

    def _pulled_in(self, name: str, sizes: Sizes, condition: Condition) -> Sizes:
        own, base = symbol(name), self.base[name]
        sign = 1 if sizes[name] > base else -1
        others = fixed_at({other: size for other, size in sizes.items() if other != name})

        def within(size: int) -> Sizes | None:
            between = Comparison(sign * (size - own)), Comparison(sign * (own - base))
            return self.served_near({}, all_of([condition, *between, others]))

        return within(first_passing(lambda size: bool(within(size)), base, sizes[name])) or sizes

    def cost(self, sizes: Sizes) -> Cost:
        costs = [self._estimate(sizes)]
        if self._is_timed:
            costs.append(cost_by_timings(self._timings, sizes))
        return Cost(*map(max, zip(*costs, strict=True)))

    def can_afford(self, sizes: Sizes, share: float = NEEDED) -> bool:
        """A run of about the size of the first can always be had."""
        cost, first = self.cost(sizes), self.cost(self.base)
        times = 4 if share >= NEEDED else 1
        has_time = cost.seconds <= max(self.budget.seconds * share, times * first.seconds)
        return has_time and cost.mebibytes <= max(self.budget.mebibytes, first.mebibytes)

    def towards(self, goal: Sizes, share: float = NEEDED, within: Condition = True) -> Sizes | None:
        """The served sizes nearest to the goal that the budget allows."""
        start = {name: min(size, goal.get(name, size)) for name, size in self.base.items()}
        steps, reached = max((goal[name] - start[name] for name in goal), default=0), 0

        def after(step: int) -> Sizes:
            return start | {n: start[n] + (goal[n] - start[n]) * step // steps for n in goal}

        while steps and not self.can_afford(after(steps), share):
            step = first_passing(lambda step: self.can_afford(after(step), share), steps, reached)
            sizes = self.served_near(after(step), within)
            if sizes is None or not self.can_afford(sizes, 2 * share):
                return None
            # Where costs are judged by timings, this run may show that more can be had.
            if not self._is_timed or step <= 1.5 * reached or self.attempt(sizes):
                return sizes
            reached = step
        sizes = self.served_near(goal, within)
        return sizes if sizes is not None and self.can_afford(sizes, 2 * share) else None


def fixed_at(sizes: Sizes) -> Condition:
    return all_of(Comparison(symbol(name) - size, "==") for name, size in sizes.items())


def without_broadcasts(condition: Condition) -> Condition:
    """Of two sizes that are equal unless one is 1, that they are equal."""
    if isinstance(condition, AllOf):
        return all_of(map(without_broadcasts, condition.parts))
    first = condition.parts[0] if isinstance(condition, AnyOf) else condition
    return first if isinstance(first, Comparison) and first.relation == "==" else condition
