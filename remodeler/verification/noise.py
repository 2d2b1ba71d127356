"""Checks that what is random in the source is as random in the artifact."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.model.report import Doubt, Objection
from remodeler.verification.comparison import agree
from remodeler.verification.sampler import Sampler

_DRAWS = 12  # two such groups from one distribution lie apart less than once in a million
_ORDINARY_RUNS, _QUICK = 200, 0.01  # seconds
_ROUNDING = 1e-2


def python_draws(sampler: Sampler) -> Iterator[Doubt]:
    """An export holds one draw of `random` or NumPy for good."""
    sample = next((each for each in sampler.allowed() if each.seen.draws_in_python), None)
    if sample is None:
        return
    source, told = sampler.source, "the model draws from Python's or NumPy's random numbers"
    extremes = source.runs_at_extreme_draws(sample.inputs)
    turns = _ORDINARY_RUNS if sampler.cost(sample.sizes).seconds < _QUICK else 1
    runs = chain(extremes, (source.run(sample.inputs) for _ in range(turns)))
    if extremes and all(agree(outputs, sampler.outputs_of(sample)) for outputs in runs):
        message = f"{told}, which an export freezes, though no draw was seen to change a result"
        yield Doubt(code="noise", message=message)
    else:
        message = f"{told}, and an export would hold one draw for good; draw with torch, or pass "
        yield Objection(code="noise", message=f"{message}the noise in")


def lie_apart(first: Callable[[], list[Array]], second: Callable[[], list[Array]]) -> list[bool]:
    """By output, whether some measure of all the draws of one side is beyond all the other's."""
    references = list(map(_finite, first()))

    def measures(array: Array, reference: Array) -> list[float]:
        values = _finite(array)
        distance = np.abs(values - reference).sum() if values.shape == reference.shape else 0
        return [values.sum(), np.abs(values).sum(), distance]

    a, b = (
        np.array([list(map(measures, draw(), references)) for _ in range(_DRAWS)])
        for draw in (first, second)
    )
    gap = np.maximum(a.min(0) - b.max(0), b.min(0) - a.max(0))
    return list((gap > _ROUNDING * a[..., 1:2].max(0)).any(1))


def _finite(array: Array) -> Array:
    return np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
