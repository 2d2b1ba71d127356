"""Looks for inputs that change each output, since an empty or constant one proves nothing."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from remodeler.appliers.arrays import expected_outputs, trial_inputs
from remodeler.appliers.examples import Array
from remodeler.model.errors import ContractError
from remodeler.verification.comparison import agree, has_nan, is_float
from remodeler.verification.ranking import detection_slots
from remodeler.verification.sampler import Sample, Sampler
from remodeler.verification.variations import patterns

_SEARCH_SHARE = 1 / 8  # of the budget, at each of the sizes
_MANY = 8  # distinct fractions, which no padding has
_LOOKED_AT = 4096  # values, from all over an array
_PICTURE = 320  # a size that detectors are trained at
_LARGEST_TAME = 1e4  # beyond it, two runtimes may differ through no fault


def find_signals(sampler: Sampler) -> list[int]:
    """Keeps samples that move each output. Gives the slots of the outputs that none moves."""
    search = _Search(sampler)
    silent = search.silent_in(list(sampler.allowed()))
    left = set(silent)
    if silent:
        for start in search.starts():
            left &= search.run(start, silent)
    return sorted(left)


def _has_detail(array: Array) -> bool:
    """Whether one sample is enough to tell that the inputs move it."""
    if not is_float(array):
        return False
    values = np.abs(array.reshape(-1)[:: array.size // _LOOKED_AT + 1]).astype(np.float64)
    values = values[np.isfinite(values)]
    return np.unique(values[values % 1 != 0]).size > _MANY


class _Search:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        boundary = sampler.samples[0].boundary
        self._is_given = all(boundary[slot].dtype.kind == "O" for slot in sampler.free_slots)

    def _due(self, sample: Sample) -> list[Array]:
        results = self._sampler.outputs_of(sample)
        return expected_outputs(self._sampler.plan, results, sample.sizes, sample.inputs)

    def silent_in(self, samples: list[Sample]) -> set[int]:
        """Of the outputs that should follow the inputs' values, as a length or a table need not."""
        sampler, silent = self._sampler, set[int]()
        for slot, (i, _) in enumerate(sampler.plan.kept):
            if any(each.seen.output_origins[i] & sampler.passed for each in samples):
                silent.add(slot)
        # One class has one label, and a count may always be the limit. The scores tell for all.
        silent -= {slot for slot, step in detection_slots(sampler.plan).items() if step.part != 1}
        firsts: dict[object, list[Array]] = {}
        for sample in samples:
            if not silent:
                break
            try:
                due = self._due(sample)
            except (ContractError, IndexError):  # which the comparison will report
                return set()
            first = firsts.setdefault(tuple(sample.sizes.items()), due)
            silent = {slot for slot in silent if not self._moves(due[slot], first[slot])}
        return silent

    def _moves(self, array: Array, usual: Array) -> bool:
        if array.dtype.kind == "O" or _has_detail(array):
            return True
        if self._is_given and array.size:  # no second sample has these sizes
            return bool((array != array.flat[0]).any())
        return not agree([array], [usual])

    def starts(self) -> Iterator[Sample]:
        """The first sample, and one of a picture's size, where a detector has room to find more."""
        sampler = self._sampler
        yield (first := next(sampler.allowed()))
        wish = {
            n: max(_PICTURE, first.sizes[n]) for n in sampler.dynamic if n not in sampler.batches
        }
        sizes = sampler.towards(wish | {n: 1 for n in sampler.batches if n in sampler.dynamic})
        if sizes not in (None, first.sizes) and isinstance(s := sampler.sample_at(sizes), Sample):
            yield s

    def run(self, start: Sample, wanted: set[int]) -> set[int]:
        """Gives the slots that stay silent at this sample's sizes."""
        sampler, usual, left = self._sampler, self._due(start), set(wanted)
        deadline = time.process_time() + sampler.budget.seconds * _SEARCH_SHARE
        for sample in self._runs(start, deadline):
            due = self._due(sample)
            moved = {slot for slot in left if self._moves(due[slot], usual[slot])}
            if moved and not any(map(has_nan, due)):
                left -= moved
                sampler.keep(sample)
            if not left:
                break
        return left

    def _runs(self, start: Sample, deadline: float) -> Iterator[Sample]:
        sampler = self._sampler
        plan, examples, free = sampler.plan, sampler.source.examples, sampler.free_slots
        names = [tensor.name for tensor in plan.final.inputs]
        fresh = (next(trial_inputs(plan, examples, start.sizes, seed))[0] for seed in (11, 12))
        return sampler.other_values(
            start,
            deadline,
            self._is_tame,
            start.seen.numbers,
            first=(("other inputs", boundary) for boundary in fresh if free),
            last=patterns(names, start.boundary, sampler.plain_slots),
        )

    def _is_tame(self, label: str, boundary: list[Array]) -> bool:
        arrays = (boundary[slot] for slot in self._sampler.plain_slots)
        return all((np.abs(array) < _LARGEST_TAME).all() for array in arrays if is_float(array))
