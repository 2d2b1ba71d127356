"""Checks that no cast to a narrow type at the boundary can change an integer."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, combinations, islice
from math import inf
from typing import NamedTuple

import numpy as np

from remodeler.appliers.arrays import (
    at_boundary,
    at_model,
    expected_outputs,
    raw_sizes,
    trial_inputs,
)
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Dim, Sizes, evaluate, substitute, symbol, symbols_of
from remodeler.dims.conditions import Comparison, negated
from remodeler.dims.search import Undecided
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES
from remodeler.model.errors import VerificationError
from remodeler.model.report import Doubt, Objection
from remodeler.model.spelling import quoted
from remodeler.search.printer import range_text
from remodeler.search.runs import NEEDED, SPARE, Need
from remodeler.verification.comparison import is_float
from remodeler.verification.narrowing import Narrowing
from remodeler.verification.sampler import Sample, Sampler

_PLENTY = 2**24  # an integer that is no formula of sizes is taken to stay below this
_OFFSETS = (0, 1, 2, 3, 5, 8, 13, 34, 89, 233, 610)
_MILD = 4  # of the variations, which go up to 1,000 times the example; any type fails further on
_LARGE_IDS = (300, 3000, 70_000)
_SHORT_TYPES = ("float16", "int8", "uint8", "int16", "uint16")
_ADVICE = "give it a wider `dtype`"

# The label of a run, and the least and greatest value of each numeric output, by slot.
_Extremes = tuple[str | None, dict[int, tuple[int, int]]]


class _Cast(NamedTuple):
    what: str
    dtype: str
    greatest: Dim | None
    is_whole: bool = True  # a float may be rounded, but must not overflow
    slot: int | None = None  # of an output

    @property
    def limit(self) -> int:
        is_rounded = not self.is_whole and self.dtype in FLOATS
        return int(FLOATS[self.dtype][1]) if is_rounded else _exact_up_to(self.dtype)


def hold_casts(sampler: Sampler, narrowing: Narrowing) -> list[Doubt]:
    """Refuses a cast that loses values, or bounds the symbol that would lead it to."""
    doubts: list[Doubt] = []
    extremes = cache(partial(_extremes, sampler))  # all outputs share the runs
    for cast in (*_of_inputs(sampler), *_of_outputs(sampler)):
        if cast.greatest is not None:
            _hold(cast, Comparison(cast.limit - cast.greatest), sampler, narrowing)
        elif cast.is_whole and cast.slot is not None:
            doubts += _without_bound(cast, cast.slot, sampler, *extremes(cast.limit >= _PLENTY))
    return doubts


def _extremes(sampler: Sampler, is_wide: bool) -> tuple[Sizes | None, list[list[_Extremes]]]:
    """Far sizes if there are any, and runs on other values: at the first sizes, and at those."""

    def of(sample: Sample) -> _Extremes:
        due = expected_outputs(
            sampler.plan, sampler.outputs_of(sample), sample.sizes, sample.inputs
        )
        real = ((i, np.nan_to_num(a)) for i, a in enumerate(due) if a.dtype.kind in "iuf")
        return sample.label, {i: (int(a.min(initial=0)), int(a.max(initial=0))) for i, a in real}

    wish = {name: 16 * sampler.base[name] for name in sampler.dynamic}
    far = None if is_wide else sampler.towards(wish, SPARE)
    starts = [sampler.sample_at(sizes) for sizes in (sampler.base, far) if sizes is not None]
    varied = (_with_other_values(each, sampler) for each in starts if isinstance(each, Sample))
    return far, [list(map(of, islice(each, _MILD if is_wide else None))) for each in varied]


def _without_bound(
    cast: _Cast, slot: int, sampler: Sampler, far: Sizes | None, runs: list[list[_Extremes]]
) -> Iterator[Doubt]:
    """Looks for inputs that take an output past its type, or that show no end to its growth."""
    told = f"{cast.what} is cast to {cast.dtype}, which is exact up to {cast.limit}"
    least = INTEGER_RANGES[cast.dtype][0] if cast.dtype in INTEGER_RANGES else -cast.limit
    for label, ends in chain(*runs):
        low, high = ends[slot]
        if low < least or high > cast.limit:
            given = f" with {label}" if label else ""
            message = f"{told}, but it is {low if low < least else high}{given}; {_ADVICE}"
            yield Objection(code="narrow-type", message=message)
            return
    if cast.limit >= _PLENTY:
        return
    peaks = [max(ends[slot][1] for _, ends in each) for each in runs]
    is_endless = any(sampler.contract.ranges[n].greatest > far[n] for n in far) if far else False
    if is_endless and peaks[-1] > 4 * peaks[0] > 0:
        yield Objection(code="narrow-type", message=f"{told}, but it grows with sizes; {_ADVICE}")
    else:
        message = f"{told}, and no input was found that passes that, nor any bound; {_ADVICE}"
        yield Doubt(code="narrow-type", message=message)


def _with_other_values(start: Sample, sampler: Sampler) -> Iterator[Sample]:
    yield start
    deadline = time.process_time() + sampler.budget.seconds * NEEDED
    yield from sampler.other_values(start, deadline, _is_finite, [*_LARGE_IDS, *start.seen.numbers])


def _is_finite(label: str, boundary: list[Array]) -> bool:
    return all(np.isfinite(array).all() for array in boundary if is_float(array))


def _exact_up_to(dtype: str) -> int:
    return int(2 ** FLOATS[dtype][0] if dtype in FLOATS else INTEGER_RANGES[dtype][1])


def _narrows(inner: str, outer: str) -> bool:
    if inner not in INTEGER_RANGES or outer == "bool" or outer not in (*FLOATS, *INTEGER_RANGES):
        return False
    return _exact_up_to(outer) < _exact_up_to(inner)


def _hold(cast: _Cast, fits: Comparison, sampler: Sampler, narrowing: Narrowing) -> None:
    names, limit = sorted(symbols_of(fits.dim)), cast.limit
    with suppress(Undecided):
        if sampler.find(negated(fits)) is None:
            return
    sizes = sampler.served_near({}, negated(fits))
    if sizes is None:
        return
    assert cast.greatest is not None
    verb = "is exact" if cast.is_whole else "goes"
    told = f"{cast.what} is {cast.dtype}, which {verb} up to {limit}"
    open_ended = [name for name in names if sampler.contract.ranges[name].greatest == inf]
    if len(names) == 1 and open_ended and evaluate(fits.dim, sampler.base) >= 0:
        narrowing.add([Need(fits, sizes, told)], reason=told)
    elif limit < _PLENTY or not open_ended:
        at = f" at {sizes_text({name: sizes[name] for name in names})}" if names else ""
        bound = len(names) == 1 and range_text(sampler, names[0], fits)
        raise VerificationError(
            f"{told}, but it can be {evaluate(cast.greatest, sizes)}{at}; give it a wider `dtype`"
            + (f", or state {bound}" if bound else "")
        )


def _of_inputs(sampler: Sampler) -> Iterator[_Cast]:
    """A length must be able to tell its axis's size, and ids to be those of the example."""
    plan, examples = sampler.plan, sampler.source.examples
    for own, array, measured in zip(plan.inputs, examples.arrays, examples.measured, strict=True):
        outer = None if own.slot is None else plan.final.inputs[own.slot]
        if outer and array.size and _narrows(own.inner.dtype, outer.dtype):
            greatest = plan.sizes[measured] if measured else int(array.max())
            yield _Cast(f"input {quoted(outer.name)}", outer.dtype, greatest)


def _of_outputs(sampler: Sampler) -> Iterator[_Cast]:
    plan = sampler.plan
    paths = [path for path in sampler.paths if path.refusal is None]
    runs: list[tuple[Sizes, list[int]]] = []
    measures = _measures(sampler)
    for slot, (i, own) in enumerate(plan.kept):
        outer = plan.final.outputs[slot]
        is_whole = _narrows(own.inner.dtype, outer.dtype)
        if not (is_whole or i in measures):
            continue
        what = f"output {quoted(outer.name)}"
        if paths and all(i in path.greatest for path in paths):
            bounds = {substitute(path.greatest[i], plan.sizes) for path in paths}
            yield from (_Cast(what, outer.dtype, bound) for bound in bounds)
        else:
            runs = runs or list(_full_runs(sampler))
            seen = [(sizes, greatest[slot]) for sizes, greatest in runs]
            yield _Cast(what, outer.dtype, _formula(seen, sampler), is_whole, slot)


def _measures(sampler: Sampler) -> set[int]:
    """The float outputs that could overflow a cast and are the same for any values: durations."""
    plan, first = sampler.plan, sampler.samples[0]
    narrowed = [
        i
        for (i, own), outer in zip(plan.kept, plan.final.outputs, strict=True)
        if own.inner.dtype in FLOATS and outer.dtype in _SHORT_TYPES
    ]
    if not narrowed:
        return set()
    boundary, inputs = next(trial_inputs(plan, sampler.source.examples, first.sizes, seed=1))
    if isinstance(other := sampler.run(first.sizes, boundary, inputs), str):
        return set()
    return {i for i in narrowed if np.array_equal(other.seen.outputs[i], first.seen.outputs[i])}


def _greatest(array: Array) -> int:
    finite = array[np.isfinite(array)] if array.dtype.kind in "iuf" else np.zeros(0)
    return int(np.abs(finite).max(initial=0))


def _full_runs(sampler: Sampler) -> Iterator[tuple[Sizes, list[int]]]:
    """The greatest value of each output, where every length is that of its axis."""
    plan, names = sampler.plan, sampler.dynamic
    for turn, offset in enumerate(_OFFSETS if names else _OFFSETS[:1]):
        # One symbol at a time goes far, which keeps the runs small.
        far = names[turn % len(names)] if names else None
        wish = {n: sampler.base[n] + (offset if n == far else turn % 3) for n in names}
        if (sizes := sampler.towards(wish, SPARE)) is not None:
            boundary = at_boundary(
                plan, sampler.source.examples.resized(raw_sizes(plan, sizes)), sizes=sizes
            )
            sample = sampler.run(sizes, boundary, at_model(plan, boundary, sizes))
            if not isinstance(sample, str):
                arrays = expected_outputs(plan, sample.seen.outputs, sizes, sample.inputs)
                yield sizes, list(map(_greatest, arrays))


def _formula(seen: Sequence[tuple[Sizes, int]], sampler: Sampler) -> Dim | None:
    """A formula of sizes that fits all runs. A number that never moves shows nothing."""
    if not seen:
        return None
    (first, value), final = seen[0], sampler.plan.final
    shapes = [dim for t in (*sampler.plan.outputs, *sampler.plan.inputs) for dim in t.inner.shape]
    if not sampler.dynamic:  # a length that the pins decide
        has_lengths = any(sampler.source.examples.measured)
        return value if has_lengths and value in shapes else None
    if len({value for _, value in seen}) < 3:
        return None
    symbols = [symbol(name) for name in final.input_symbols]
    products = [a * b for a, b in combinations(symbols, 2)] + [each * each for each in symbols]
    options: list[Dim] = [dim for dim in (*shapes, *products) if dim is not None]
    for each in symbols:
        ordered = sorted((evaluate(each, sizes), value) for sizes, value in seen)
        (x, y), (far_x, far_y) = ordered[0], ordered[-1]
        if far_x > x and far_y > y:
            options.append((far_y - y) // (far_x - x) * each)
            step = round((far_x - x) / (far_y - y))
            steps = range(max(step - 2, 1), step + 3)
            options += [(each + rest) // by for by in steps for rest in range(by)]
    for option in dict.fromkeys(options):
        fitted = option + (value - evaluate(option, first))
        if all(evaluate(fitted, sizes) == value for sizes, value in seen):
            return fitted
    return None
