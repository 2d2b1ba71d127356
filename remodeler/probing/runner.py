"""Runs a source at chosen sizes, within a budget of time and memory."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import combinations, islice, product
from pathlib import Path
from typing import NamedTuple

from remodeler.appliers.arrays import final_sizes, raw_sizes, trial_inputs
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.contracts.trials import SHORT_SIZES, Trials, default_sizes
from remodeler.dims import Sizes, evaluate
from remodeler.dims.conditions import Comparison, Condition, all_of, holds, rewritten
from remodeler.model.budget import Budget
from remodeler.model.errors import CannotCompare, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.probing.ties import Ties, without_broadcasts
from remodeler.verification.subjects import Source

_log = logging.getLogger(__name__)

_MOST_SUMS = 4
_SMALL = 64  # up to here, the cost of a run says more about overheads than about its sizes


class OverBudget(Exception):
    """The run was not made, since it would probably cost more than is left."""


class _Cost(NamedTuple):
    sizes: Sizes
    seconds: float
    mebibytes: float


class Runner:
    """Sizes are by FINAL symbol. The plan's pins and fills hold, and its ranges do not."""

    def __init__(self, plan: SubnetPlan, source: Source, budget: Budget) -> None:
        self.plan, self.source, self.budget = plan, source, budget
        _log.info("running %s at many sizes", quoted(plan.final.name))
        self.runs = 0
        self._causes: dict[tuple[int, ...], str | None] = {}
        self._costs: list[_Cost] = []
        self._deadline = float("inf")
        self._resident = 0.0
        stated: Mapping[Condition, str] = getattr(source, "requirements", {})
        self.requirements = {rewritten(each, plan.sizes): why for each, why in stated.items()}
        self.base, known = self._start()
        self.ties = Ties([*self.requirements, *known], self.base)
        self._costs.clear()  # the first run also loaded the model
        self._resident = _mebibytes("VmRSS")
        self._deadline = time.monotonic() + budget.seconds
        self._causes[tuple(self.base.values())] = self._run(self.base)

    def _start(self) -> tuple[Sizes, list[Condition]]:
        """Sizes that run, and the sum that one of them had to be for that."""
        plan, raw = self.plan, self.source.examples.sizes
        example = final_sizes(plan, raw)
        open_ended = plan.final.model_copy(
            update={"symbols": {}, "enumerated_sizes": (), "extensions": ()}
        )
        # The declared default is the likeliest size to run, and the declared range may be wrong.
        # A size of 1 hides equal symbols, but it is all that a frozen batch takes.
        for floor, contract in product((2, 1), map(Contract, (plan.final, open_ended))):
            self.trials = Trials(contract, example, self._run)
            default = default_sizes(contract, example, floor=floor)
            for guess in (True, *islice(self._sums(raw), _MOST_SUMS)):
                given = all_of([contract.condition, guess])
                sizes = without_broadcasts(self.requirements, given, contract.ranges, default)
                if sizes is not None and self._run(sizes) is None:
                    return sizes, [guess]
            sizes = self.trials.start(floor)
            long = [name for name in self.trials.dynamic if not self.trials.is_batch(name)]
            if sizes is None or all(sizes[name] == 1 for name in long):
                sizes = self._short(contract, default, long) or sizes
            if sizes is not None:
                return sizes, []
        sizes, cause = self.trials.refused[0]
        raise CannotCompare(
            f"{quoted(plan.raw.name)} runs at no size that was tried, such as "
            f"{sizes_text(sizes)} ({cause})"
        )

    def _short(self, contract: Contract, default: Sizes, long: list[str]) -> Sizes | None:
        for size in SHORT_SIZES if long else ():
            near = default | dict.fromkeys(long, size)
            sizes = without_broadcasts(self.requirements, contract.condition, contract.ranges, near)
            if sizes is not None and self._run(sizes) is None:
                return sizes
        return None

    def _sums(self, example: Sizes) -> Iterator[Condition]:
        """Those of the example, as a mask is as long as a cache and a query, which a pin breaks."""
        dims = self.plan.sizes
        for (a, b), total in product(combinations(example, 2), example):
            if example[a] + example[b] == example[total]:
                yield rewritten(Comparison(dims[total] - dims[a] - dims[b], "=="), {})

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def sparing(self, share: float) -> Iterator[None]:
        """Keeps that share of the time that is left for afterwards."""
        spared = max(self.seconds_left, 0) * share
        self._deadline -= spared
        yield
        self._deadline += spared

    def refusal(self, changes: Sizes) -> str | None:
        """Why the model does not run with these symbols changed; None if it does."""
        sizes = self.ties.completed(changes)
        key = tuple(sizes[name] for name in self.base)
        if key not in self._causes:
            unmet = self._unmet(sizes)
            if unmet is None and not self._is_affordable(sizes):
                raise OverBudget
            self._causes[key] = unmet or self._run(sizes)
        return self._causes[key]

    def has_tried(self, changes: Sizes) -> bool:
        sizes = self.ties.completed(changes)
        return tuple(sizes[name] for name in self.base) in self._causes

    def objection(self, changes: Sizes) -> str | None:
        """What can be told without a run."""
        return self.source.objection(raw_sizes(self.plan, self.ties.completed(changes)))

    def _unmet(self, sizes: Sizes) -> str | None:
        """A requirement that the first run disproved is none."""
        unmet = (each for each in self.requirements if not holds(each, sizes))
        return next((self.requirements[each] for each in unmet if holds(each, self.base)), None)

    def _run(self, sizes: Sizes) -> str | None:
        _log.debug("running %s at %s", quoted(self.plan.raw.name), sizes_text(sizes))
        if any(evaluate(dim or 0, sizes) < 0 for t in self.plan.final.inputs for dim in t.shape):
            return "an input would have a negative size"
        self.runs += 1
        cause = None
        for _, inputs in trial_inputs(self.plan, self.source.examples, sizes):
            _reset_peak()
            start = time.monotonic()
            try:
                self.source.run(inputs)
            except CannotCompare:
                raise
            except Exception as error:
                cause = cause_of(error)
                if isinstance(error, MemoryError) or re.search("(?i)allocat|out of memory", cause):
                    raise OverBudget from None  # that is the machine's limit, and not the model's
            else:
                used = _mebibytes("VmHWM") - self._resident
                self._costs.append(_Cost(sizes, time.monotonic() - start, used))
                return None
        return cause

    def _is_affordable(self, sizes: Sizes) -> bool:
        """Judged by the runs so far. A growing size counts by its square, as in attention."""
        left = self.seconds_left
        if left <= 0 or self.trials.elements(sizes) * 8 * 4 > self.budget.mebibytes * 2**20:
            return False
        for cost in self._costs:
            growth = 1.0
            for name, size in sizes.items():
                ratio = max(size / max(cost.sizes[name], 1), 1)
                growth *= ratio if size <= _SMALL else ratio**2
            if (
                cost.seconds * growth <= left
                and max(cost.mebibytes, 1) * growth <= self.budget.mebibytes
            ):
                return True
        return False


# Linux tells a process its peak memory, and lets it start the count again. Elsewhere the budget of
# memory is held by the size of the inputs, and by how far sizes may grow from run to run.


def _mebibytes(field: str) -> float:
    with suppress(OSError):
        if found := re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(found[1]) / 1024
    return 0.0


def _reset_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
