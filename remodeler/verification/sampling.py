"""Runs of the source under a plan, which an artifact is later held to."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf

import numpy as np

from remodeler.appliers.arrays import at_model, final_sizes, raw_sizes, trial_inputs
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.contracts.trials import SHORT_SIZES, Trials, default_sizes
from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import AllOf, AnyOf, Comparison, Condition, all_of, rewritten
from remodeler.dims.search import Undecided, find_sizes, first_passing
from remodeler.model.budget import Budget
from remodeler.model.errors import CannotCompare, RemodelerError, VerificationError, cause_of
from remodeler.model.naming import likely_batches
from remodeler.model.plan import SubnetPlan
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted
from remodeler.providers.assumptions import Observation, Origin, Path, origin_of_input, refuses
from remodeler.verification.comparison import is_float
from remodeler.verification.costs import Cost, Timing, cost_by_timings, cost_of_work
from remodeler.verification.subjects import Source

LARGEST_SIZE = 2**31 - 1  # no runtime indexes a longer axis
# The parts of the budget for one run: one that settles something, and one that only adds variety.
NEEDED, SPARE = 1 / 20, 1 / 200
_KEPT_BYTES = 2**28
_EFFORT = 4000  # a trace has many guards, and each gets a search

_log = logging.getLogger(__name__)


@dataclass
class Sample:
    """Inputs that the source takes. `advice` is for an artifact that fails on them."""

    sizes: Sizes
    boundary: list[Array]
    inputs: list[Array]
    seen: Observation
    label: str | None = None  # what is special about its values
    advice: str | None = None


class Sampler:
    """Sizes are by FINAL symbol. `plan` is replaced as its contract is narrowed."""

    def __init__(self, plan: SubnetPlan, source: Source, budget: Budget) -> None:
        self.source, self.budget = source, budget
        self.use(plan)
        self.samples: list[Sample] = []
        self.paths: list[Path] = list(source.known_paths)
        self.servable: Condition = True  # as far as is known, the source runs at these sizes
        self.base: Sizes = {}
        self._outcomes: dict[tuple[int, ...], Sample | str] = {}
        self._timings: list[Timing] = []
        self._kept = 0

    def use(self, plan: SubnetPlan) -> None:
        self.plan, self.contract = plan, Contract(plan.final)
        self.passed: Origin = sum(origin_of_input(i) for i, _ in plan.passed)
        limit = SymbolRange.model_construct(min=0, max=LARGEST_SIZE)
        self.ranges = {name: own.intersect(limit) for name, own in self.contract.ranges.items()}
        self.dynamic = [name for name, own in self.ranges.items() if own.least < own.greatest]

    @property
    def batches(self) -> set[str]:
        """The symbols that are likely to be batches, and are tried small."""
        return likely_batches((tensor.shape for tensor in self.plan.final.inputs), self.base)

    def in_final(self, condition: Condition) -> Condition:
        """A condition on RAW symbols, less what the plan decides."""
        box = {name: (own.least, own.greatest) for name, own in self.ranges.items()}
        return rewritten(condition, self.plan.sizes, box)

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

    def nearest(self, condition: Condition) -> Sizes | None:
        """Served sizes that are no further from the first than they must be, to name a limit."""
        sizes = self.served_near({}, condition)
        for name, base in self.base.items() if sizes else ():
            assert sizes is not None
            others = [Comparison(symbol(n) - size, "==") for n, size in sizes.items() if n != name]
            sign = 1 if sizes[name] > base else -1

            def within(size: int) -> Sizes | None:
                between = Comparison(sign * (size - symbol(name)))  # noqa: B023
                beyond = Comparison(sign * (symbol(name) - base))  # noqa: B023
                return self.served_near({}, all_of([condition, between, beyond, *others]))  # noqa: B023

            sizes = within(first_passing(lambda s: bool(within(s)), base, sizes[name])) or sizes
        return sizes

    def start(self, floor: int = 2) -> Sample:
        """A run at the default sizes, from `floor` up, or the nearest that the source takes."""
        example = final_sizes(self.plan, self.source.examples.sizes)
        self.base = default_sizes(self.contract, example, floor=floor)
        needs = (
            g.condition for path in self.paths[:1] for g in path.guards if g.effect_at is refuses
        )
        roomy = (Comparison(symbol(n) - min(floor, size)) for n, size in self.base.items())
        likely = all_of([without_broadcasts(self.in_final(all_of(needs))), *roomy])

        def running_near(wish: Sizes) -> Sizes | None:
            sizes = self.served_near(wish, likely)
            return sizes if sizes is not None and self.attempt(sizes) is None else None

        if (found := running_near({})) is not None:
            self.base = found
            return self.samples[0]
        trials = Trials(self.contract, example, self.attempt)
        found = trials.start(floor)
        long = [name for name in trials.dynamic if not trials.is_batch(name)]
        if found is None or (long and all(found[name] == 1 for name in long)):
            shorter = (running_near(dict.fromkeys(long, size)) for size in SHORT_SIZES)
            found = next(filter(None, shorter), found)
        if found is None and (found := trials.start()) is None:
            refused, cause = trials.refused[0]
            raise VerificationError(
                f"under this registry the source itself does not run, at {sizes_text(refused)} "
                f"({cause}); check the pins and collapses, or supply valid inputs"
            )
        self.base = found
        if total := trials.total:
            first, second = map(symbol, total.parts)
            self.servable = Comparison(symbol(total.name) - first - second, "==")
        self.samples.sort(key=lambda sample: sample.sizes != found)
        return self.samples[0]

    def attempt(self, sizes: Sizes) -> str | None:
        """Why the source does not run at these sizes; None if it does."""
        outcome = self.sample_at(sizes)
        return outcome if isinstance(outcome, str) else None

    def sample_at(self, sizes: Sizes) -> Sample | str:
        key = tuple(sizes[name] for name in self.ranges)
        if key not in self._outcomes:
            self._require_memory(sizes)
            sizes = dict(zip(self.ranges, key, strict=True))
            self._outcomes[key] = self.first_taken(
                sizes, trial_inputs(self.plan, self.source.examples, sizes)
            )
        return self._outcomes[key]

    def first_taken(
        self, sizes: Sizes, choices: Iterable[tuple[list[Array], list[Array]]]
    ) -> Sample | str:
        """Keeps a run on the first inputs that the source takes, or tells why it takes none."""
        cause, found = "", None
        for boundary, inputs in choices:
            sample = self.run(sizes, boundary, inputs)
            if isinstance(sample, str):
                cause = sample
                continue
            outputs = [(own, sample.seen.outputs[i]) for i, own in self.plan.kept]
            nans = [(own, np.isnan(array)) for own, array in outputs if is_float(array)]
            if void := next((own for own, nan in nans if nan.size and nan.all()), None):
                cause = f"its output {quoted(void.inner.name)} is all NaN"
                continue
            found = sample
            if not any(nan.any() for _, nan in nans):  # else other values may be cleaner
                break
        return cause if found is None else self.keep(found)

    def run(self, sizes: Sizes, boundary: list[Array], inputs: list[Array]) -> Sample | str:
        _log.debug("running %s at %s", quoted(self.plan.final.name), sizes_text(sizes))
        start = time.thread_time()
        try:
            seen = self.source.observe(inputs)
        except CannotCompare:
            raise
        except Exception as error:  # the model's own code may raise anything
            cause = cause_of(error)
            if isinstance(error, MemoryError) or re.search(
                "(?i)(to|t) allocate|out of memory", cause
            ):
                raise self._out_of_memory(sizes, "more memory than there is") from error
            return cause
        self._timings.append(Timing(sizes, max(time.thread_time() - start, 1e-4)))
        if len(seen.outputs) != len(self.plan.outputs):
            raise VerificationError(
                f"at {sizes_text(sizes)} the source has {len(seen.outputs)} outputs, "
                f"and its signature {len(self.plan.outputs)}"
            )
        return Sample(sizes, boundary, inputs, seen)

    def varied(self, start: Sample, boundary: list[Array], label: str) -> Sample | None:
        """A run on other values at a sample's sizes, if the source takes them. It is not kept."""
        sample = self.run(start.sizes, boundary, at_model(self.plan, boundary, start.sizes))
        if isinstance(sample, str):
            return None
        sample.label = label
        return sample

    @property
    def free_slots(self) -> list[int]:
        """The inputs that may be varied. Values that the user supplied are the only valid ones."""
        examples = self.source.examples
        if examples.maker:
            return []
        names = [own.inner.name for _, own in self.plan.passed]
        return [slot for slot, name in enumerate(names) if name not in examples.verbatim]

    def keep(self, sample: Sample) -> Sample:
        size = sum(array.nbytes for array in sample.seen.outputs)
        if self.samples and self._kept + size > _KEPT_BYTES:
            sample.seen = sample.seen._replace(outputs=[])
        else:
            self._kept += size
        self.samples.append(sample)
        return sample

    def outputs_of(self, sample: Sample) -> list[Array]:
        """Large ones are not kept, but computed again."""
        return sample.seen.outputs or self.source.run(sample.inputs)

    def allowed(self) -> Iterator[Sample]:
        return (each for each in self.samples if self.contract.objection(each.sizes) is None)

    @property
    def _is_timed(self) -> bool:
        """Whether costs must be judged by the runs so far."""
        served = [path for path in self.paths if path.refusal is None]
        return not served or any(path.has_unknown_work for path in served)

    def cost(self, sizes: Sizes) -> Cost:
        raw, tensors = raw_sizes(self.plan, sizes), (*self.plan.raw.inputs, *self.plan.raw.outputs)
        served = [path for path in self.paths if path.refusal is None]
        costs = [cost_of_work(work, tensors, raw) for work in [p.work for p in served[:4]] or [()]]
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

    def _require_memory(self, sizes: Sizes) -> None:
        there = (
            os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else inf
        )
        if (mebibytes := self.cost(sizes).mebibytes) * 2**20 > there:
            raise self._out_of_memory(sizes, f"about {mebibytes / 1024:,.0f} GiB of memory")

    def _out_of_memory(self, sizes: Sizes, need: str) -> RemodelerError:
        raw, example = raw_sizes(self.plan, sizes), self.source.examples.sizes
        name = max(raw, key=lambda name: raw[name] / max(example[name], 1), default=None)
        cause = f" at {name}={raw[name]}" if name else ""
        return CannotCompare(
            f"a run of {quoted(self.plan.final.name)}{cause} needs {need}; give that symbol a "
            "smaller pin, `min` or `default`, or keep runs smaller with `--memory`"
        )


def without_broadcasts(condition: Condition) -> Condition:
    """Of two sizes that are equal unless one is 1, that they are equal."""
    if isinstance(condition, AllOf):
        return all_of(map(without_broadcasts, condition.parts))
    first = condition.parts[0] if isinstance(condition, AnyOf) else condition
    return first if isinstance(first, Comparison) and first.relation == "==" else condition


def tracing_sizes(plan: SubnetPlan, source: Source) -> Sizes:
    """The default sizes, from 2 up, or the nearest at which the source runs."""
    return Sampler(plan, source, Budget()).start().sizes
