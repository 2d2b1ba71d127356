"""Measures how far rounding alone moves the source's outputs, as in a tie or a cancelling sum."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from remodeler.appliers.arrays import at_model, expected_outputs
from remodeler.appliers.examples import Array
from remodeler.model.steps import Apply
from remodeler.search.runs import SPARE
from remodeler.verification.comparison import is_float
from remodeler.verification.sampler import Sample, Sampler

_ROUNDS = 3, 12  # for an expensive run, and for a cheap one; a tie of many may need them all
_UNITS = 4  # in the last place
_NUDGE = 1e-3  # a resized pixel this near to a half may be rounded either way
_MARGIN = 16  # a few runs show a part of the spread only


class Rounding:
    """For each value at the boundary, the error that the source's own rounding explains."""

    def __init__(self, sampler: Sampler, sample: Sample, due: Sequence[Array]) -> None:
        self._sampler, self._sample, self._due = sampler, sample, due
        self._spreads: list[Array] = []
        self._seed = 0

    def slacks(self, slot: int) -> Iterator[Array]:
        """Ever wider, as more runs are made."""
        sampler, sample = self._sampler, self._sample
        self._spreads = self._spreads or [np.zeros(each.shape, np.float32) for each in self._due]
        if self._seed:
            yield _MARGIN * self._spreads[slot]
        while (
            sample.seen.noise is None
            and self._seed < _ROUNDS[sampler.can_afford(sample.sizes, SPARE)]
        ):
            self._seed += 1
            for seed in (self._seed, -self._seed):  # one of the two breaks any tie the other way
                with suppress(Exception), np.errstate(all="ignore"):  # it may refuse such inputs
                    self._widen(seed)
            yield _MARGIN * self._spreads[slot]

    def _widen(self, seed: int) -> None:
        sampler, sample = self._sampler, self._sample
        inputs = sample.inputs
        if any(isinstance(step, Apply) for own in sampler.plan.inputs for step in own.steps):
            inputs = at_model(sampler.plan, sample.boundary, sample.sizes, _NUDGE * np.sign(seed))
        inputs = _shaken(inputs, seed, keeps_whole=True)
        seen = sampler.source.observe(inputs, sample.seen.reads, seed)  # on the same path
        results = _shaken(seen.outputs, seed, keeps_whole=False)
        others = expected_outputs(sampler.plan, results, sample.sizes, sample.inputs)
        for spread, first, other in zip(self._spreads, self._due, others, strict=True):
            if first.shape == other.shape and first.dtype.kind != "O":
                wide = np.complex128 if first.dtype.kind == "c" else np.float64
                moved = np.abs(other.astype(wide) - first.astype(wide))
                np.fmax(spread, moved, out=spread, casting="unsafe")


def _shaken(arrays: Sequence[Array], seed: int, *, keeps_whole: bool) -> list[Array]:
    random = np.random.default_rng(abs(seed))

    def shaken(array: Array) -> Array:
        if not is_float(array) or array.itemsize < 4:
            return array
        units = _UNITS * np.sign(seed) * random.standard_normal(array.shape)
        moved = np.array(array * (1 + units * np.finfo(np.float32).eps), array.dtype)
        return np.where(array == np.round(array), array, moved) if keeps_whole else moved

    return list(map(shaken, arrays))
