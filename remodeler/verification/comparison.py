"""Whether two arrays hold the same values, as far as their precision lets one tell."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from remodeler.appliers.examples import Array

_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 1e-3, "complex64": 1e-3}
_FINEST = 1e-5  # exporters round some constants of a float64 model to float32
_FLOOR = 1e-3  # the least magnitude that the tolerance is taken of
_NEAR_MISS = 5  # times the tolerance
_MASKED = 1e4  # scores are masked with this and more, which must not widen the tolerance


class Difference(NamedTuple):
    largest: float  # absolute, over the finite values
    fault: str | None


def tolerance_for(dtypes: Iterable[str]) -> float:
    """The relative tolerance of the narrowest float among them."""
    return max((_TOLERANCES.get(dtype, _FINEST) for dtype in dtypes), default=_FINEST)


def is_float(array: Array) -> bool:
    return array.dtype.kind in "fc" or "float" in array.dtype.name


def compare(got: Array, expected: Array, tolerance: float) -> Difference:
    """`got` may have been cast. A number that wrapped round or overflowed on the way differs."""
    if got.dtype.kind == "b":
        expected = expected.astype(bool)
    if not (is_float(got) or is_float(expected)):
        return _verdict(got, expected, got != expected, 0.0)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    a, b = got.astype(wide), expected.astype(wide)
    with np.errstate(all="ignore"):
        error, size = np.abs(a - b), np.abs(b)
        # A sum that cancels carries the error of its terms, so the largest value counts for all.
        scale = size.max(initial=0, where=size < _MASKED)
        allowed = tolerance * (size + scale / 10 + _FLOOR)
        if not is_float(got):  # cut to a whole number, from either side of one
            close = (np.trunc(b - allowed) <= a) & (a <= np.trunc(b + allowed))
            return _verdict(got, expected, ~close, 0.0)
        close = ((error <= allowed) & np.isfinite(b)) | (a == b) | (np.isnan(a) & np.isnan(b))
        excess = np.max(error / allowed, initial=0, where=~close)
    largest, fault = _verdict(
        got, expected, ~close, float(np.max(error, initial=0, where=np.isfinite(error)))
    )
    if fault and excess < _NEAR_MISS:
        fault += f"; if that is rounding, `--tolerance {tolerance * _NEAR_MISS:g}` allows it"
    return Difference(largest, fault)


def is_near_zero(expected: Array, tolerance: float) -> bool:
    """Whether zeros would pass for these floats."""
    return is_float(expected) and bool(np.all(np.abs(expected) <= np.float64(tolerance * _FLOOR)))


def _verdict(got: Array, expected: Array, wrong: Array, largest: float) -> Difference:
    if not wrong.any():
        return Difference(largest, None)
    first = tuple(int(i) for i in np.argwhere(np.atleast_1d(wrong))[0])[: got.ndim]
    return Difference(
        largest,
        f"differs in {int(wrong.sum())} of {wrong.size} values: at {list(first)} it is "
        f"{got[first]!s}, and the source's is {expected[first]!s}",
    )
