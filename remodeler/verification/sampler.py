"""Runs the source under a plan, for the samples that an artifact is later compared with."""

from __future__ import annotations

import logging
import os
import re
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from math import inf

import numpy as np

from remodeler.appliers.arrays import at_boundary, at_model, final_sizes, raw_sizes, trial_inputs
from remodeler.appliers.examples import Array
from remodeler.appliers.masks import Mask
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Sizes, evaluate
from remodeler.dims.conditions import Comparison, Condition, all_of, rewritten
from remodeler.model.budget import Budget
from remodeler.model.errors import CannotCompare, Edit, RemodelerError, VerificationError, cause_of
from remodeler.model.naming import likely_batches
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.providers.assumptions import Observation, Origin, Path, origin_of_input, refuses
from remodeler.providers.onnx.source import OnnxSource
from remodeler.search.costs import Cost, cost_of_work
from remodeler.search.runs import Runs, without_broadcasts
from remodeler.search.start import possible_sums, start
from remodeler.verification.comparison import has_nan
from remodeler.verification.padding import tried_mask
from remodeler.verification.subjects import Source
from remodeler.verification.variations import Change, variations

_KEPT_BYTES = 2**28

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


class Sampler(Runs):
    """Sizes are by FINAL symbol. `plan` is replaced as its contract is narrowed.

    Without `keeps_all`, an `attempt` leaves no sample, as where no artifact is to be compared.
    """

    def __init__(
        self, plan: SubnetPlan, source: Source, budget: Budget, *, keeps_all: bool = True
    ) -> None:
        super().__init__(plan.final, budget)
        self.plan, self.source, self._keeps_all = plan, source, keeps_all
        self.passed: Origin = sum(origin_of_input(i) for i, _ in plan.passed)
        self.samples: list[Sample] = []
        self.paths: list[Path] = list(source.known_paths)
        self._by_sizes: dict[tuple[int, ...], Sample] = {}
        self._kept = 0

    def use(self, plan: SubnetPlan) -> None:
        self.plan = plan
        self.keep_within(plan.final)

    @property
    def sums(self) -> list[Comparison]:
        example, shapes = self.source.examples.sizes, (t.shape for t in self.plan.raw.inputs)
        return possible_sums(self.plan.sizes, example, likely_batches(shapes, example))

    def in_final(self, condition: Condition) -> Condition:
        """A condition on RAW symbols, less what the plan decides."""
        box = {name: (own.least, own.greatest) for name, own in self.ranges.items()}
        return rewritten(condition, self.plan.sizes, box)

    def start(self) -> Sample:
        """A run at the default sizes, from 2 up, or the nearest that the source takes."""
        guards = (guard for path in self.paths[:1] for guard in path.guards)
        needs = all_of(guard.condition for guard in guards if guard.effect_at is refuses)
        example = final_sizes(self.plan, self.source.examples.sizes)
        likely = without_broadcasts(self.in_final(needs))
        if refusal := start(self, example, likely=likely, sums=self.sums):
            raise VerificationError(
                "under this registry the source itself does not run, at "
                f"{sizes_text(refusal.refused)} ({refusal.cause}); {self._advice()}",
                to_try=self.batch_edits,
            )
        sample = self.sample_at(self.base)
        assert isinstance(sample, Sample)
        return sample

    @property
    def batch_edits(self) -> list[Edit]:
        return [Edit("dynamic_batch", True)] if isinstance(self.source, OnnxSource) else []

    def _advice(self) -> str:
        """Only a graph has no example. Its settings and whole numbers are the likeliest cause."""
        examples, passed = self.source.examples, [own.inner for _, own in self.plan.passed]
        guessed = [t for t in passed if t.name not in examples.verbatim]
        likely = [t for t in guessed if t.name in examples.made_up or "int" in t.dtype] or guessed
        if not (likely and isinstance(self.source, OnnxSource)):
            return "check its pins, collapses and constants, and any given inputs"
        flags = " ".join(f"--input {shlex.quote(t.name)}=FILE.npy" for t in likely)
        return f"it may refuse a pin or a made-up value; `{flags}` gives real values"

    def attempt(self, sizes: Sizes) -> str | None:
        if self.samples and not self._keeps_all:
            return self.refusal(sizes)
        outcome = self.sample_at(sizes)
        return outcome if isinstance(outcome, str) else None

    def sample_at(self, sizes: Sizes) -> Sample | str:
        key = self._key(sizes)
        if key not in self._by_sizes and not self._causes.get(key):
            began, outcome = time.thread_time(), self._sampled(sizes)
            self._record(sizes, outcome if isinstance(outcome, str) else None, began)
            if isinstance(outcome, Sample):
                self._by_sizes[key] = self.keep(outcome)
        return self._causes[key] or self._by_sizes[key]

    def _refusal(self, sizes: Sizes) -> str | None:
        outcome = self._sampled(sizes)
        return outcome if isinstance(outcome, str) else None

    def _sampled(self, sizes: Sizes) -> Sample | str:
        if any(evaluate(dim or 0, sizes) < 0 for t in self.plan.final.inputs for dim in t.shape):
            return "an input would have a negative size"
        self._require_memory(sizes)
        sizes = {name: sizes[name] for name in self.ranges}
        return self._first_run(sizes, trial_inputs(self.plan, self.source.examples, sizes))

    def first_taken(
        self, sizes: Sizes, choices: Iterable[tuple[list[Array], list[Array]]]
    ) -> Sample | str:
        """Keeps a run on the first inputs that the source takes, or tells why it takes none."""
        outcome = self._first_run(sizes, choices)
        return outcome if isinstance(outcome, str) else self.keep(outcome)

    def _first_run(
        self, sizes: Sizes, choices: Iterable[tuple[list[Array], list[Array]]]
    ) -> Sample | str:
        cause, found = "", None
        for boundary, inputs in choices:
            sample = self.run(sizes, boundary, inputs)
            if isinstance(sample, str):
                cause = sample
                continue
            if void := self._all_nan(sample):
                cause = f"its output {quoted(void)} is all NaN"
                continue
            found = sample
            outputs = (sample.seen.outputs[i] for i, _ in self.plan.kept)
            if not any(map(has_nan, outputs)):  # else other values may be cleaner
                break
        return found or cause

    def _all_nan(self, sample: Sample) -> str | None:
        """The name of an output that is, and so could not be compared."""
        outputs = ((own.inner.name, sample.seen.outputs[i]) for i, own in self.plan.kept)
        return next((name for name, a in outputs if has_nan(a) and np.isnan(a).all()), None)

    def run(self, sizes: Sizes, boundary: list[Array], inputs: list[Array]) -> Sample | str:
        _log.debug("running %s at %s", quoted(self.plan.final.name), sizes_text(sizes))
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
        if len(seen.outputs) != len(self.plan.outputs):
            raise VerificationError(
                f"at {sizes_text(sizes)} the source has {len(seen.outputs)} outputs, "
                f"and its signature {len(self.plan.outputs)}"
            )
        return Sample(sizes, boundary, inputs, seen)

    def varied(self, start: Sample, boundary: list[Array], label: str) -> Sample | None:
        """A run on other values at a sample's sizes, if the source takes them. It is not kept."""
        sample = self.run(start.sizes, boundary, at_model(self.plan, boundary, start.sizes))
        if isinstance(sample, str) or self._all_nan(sample):
            return None
        sample.label = label
        return sample

    def other_values(
        self,
        start: Sample,
        deadline: float,
        is_wanted: Callable[[str, list[Array]], bool],
        numbers: Sequence[float],
        *,
        first: Iterable[Change] = (),
        last: Iterable[Change] = (),
    ) -> Iterator[Sample]:
        """Runs on the wanted variations of a sample, until the process's time is past `deadline`.

        A mask gets only its own two values. `numbers` are those in the model's ops.
        """
        names = [tensor.name for tensor in self.plan.final.inputs]
        changes = variations(names, start.boundary, self.plain_slots, numbers)
        for label, boundary in chain(first, self.paddings(start, rare=True), changes, last):
            if time.process_time() > deadline:
                return
            if is_wanted(label, boundary) and (sample := self.varied(start, boundary, label)):
                yield sample

    def paddings(self, start: Sample, *, rare: bool = False) -> Iterator[Change]:
        """The sample's inputs, with each mask padded in other ways."""
        for i, mask in self.masks.items():
            slot, array = self.plan.inputs[i].slot or 0, start.inputs[i]
            name = self.plan.final.inputs[slot].name
            more = mask.rare_paddings(name, array) if rare else ()
            for label, padded in chain(mask.paddings(name, array), more):
                if not np.array_equal(padded, array):
                    outer = at_boundary(
                        self.plan, _replaced(start.inputs, i, padded), sizes=start.sizes
                    )[slot]
                    yield label, _replaced(start.boundary, slot, outer)

    @cached_property
    def masks(self) -> dict[int, Mask]:
        """Those that may be varied, by input of the model."""
        examples, first = self.source.examples, self.samples[0].inputs

        def run(i: int, array: Array) -> list[Array] | None:
            sample = self.run(self.samples[0].sizes, [], _replaced(first, i, array))
            return None if isinstance(sample, str) else sample.seen.outputs

        return {
            i: tried_mask(mask, examples.arrays[i], first[i], partial(run, i))
            for i, mask in examples.masks.items()
            if self.plan.inputs[i].slot in self.free_slots and first[i].size
        }

    @property
    def plain_slots(self) -> list[int]:
        """The free inputs that may hold any value, as a mask may not."""
        masks = {self.plan.inputs[i].slot for i, mask in self.masks.items() if mask.is_sure}
        return [slot for slot in self.free_slots if slot not in masks]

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
        served = [path for path in self.paths if path.refusal is None]
        return not served or any(path.has_unknown_work for path in served)

    def _estimate(self, sizes: Sizes) -> Cost:
        raw, tensors = raw_sizes(self.plan, sizes), (*self.plan.raw.inputs, *self.plan.raw.outputs)
        served = [path for path in self.paths if path.refusal is None]
        costs = [cost_of_work(work, tensors, raw) for work in [p.work for p in served[:4]] or [()]]
        if frames := [tensor for tensor in self.plan.final.inputs if tensor.resize]:
            costs.append(cost_of_work((), frames, sizes))
        return Cost(*map(max, zip(*costs, strict=True)))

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
        advice = "give that symbol a smaller pin, `min` or `default`"
        if self.samples:  # a smaller run has fitted
            advice = "give that symbol a smaller `max`, or keep runs smaller with `--memory`"
        return CannotCompare(
            f"a run of {quoted(self.plan.final.name)}{cause} needs {need}; {advice}"
        )


def _replaced(arrays: Sequence[Array], position: int, array: Array) -> list[Array]:
    return [*arrays[:position], array, *arrays[position + 1 :]]


def tracing_sizes(plan: SubnetPlan, source: Source) -> Sizes:
    """The default sizes, from 2 up, or the nearest at which the source runs."""
    return Sampler(plan, source, Budget()).start().sizes
