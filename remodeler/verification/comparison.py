"""Decides whether two arrays hold the same values, within the precision of their types."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from remodeler.appliers.arrays import saturated
from remodeler.appliers.examples import Array
from remodeler.dims import Sizes, evaluate
from remodeler.model.signature import TensorSignature, shape_text

COLUMN_VALUES = 8  # a column has a scale of its own once this many values show it

_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 1e-3, "complex64": 1e-3}
ROUNDED_BY_EACH_OP = "float16, rounded by each op"  # more often than a runtime that fuses them
_TOLERANCES[ROUNDED_BY_EACH_OP] = 5e-2
_FINEST = 1e-5  # exporters round some constants of a float64 model to float32
_ROUNDING = 1e-3  # the part of the tolerance that rounding may leave in a value near 0
_MASKED = 1e4  # scores are masked with this and more, which must not widen the tolerance


class Difference(NamedTuple):
    largest: float  # absolute, over the finite values
    fault: str | None
    wrong: int = 0  # how many values


def tolerance_for(dtypes: Iterable[str]) -> float:
    """The relative tolerance of the narrowest float among them."""
    return max((_TOLERANCES.get(dtype, _FINEST) for dtype in dtypes), default=_FINEST)


def is_float(array: Array) -> bool:
    return array.dtype.kind in "fc" or "float" in array.dtype.name


def has_nan(array: Array) -> bool:
    return is_float(array) and bool(np.isnan(array).any())


def magnitudes(array: Array) -> Array:
    """Of the values that can set a scale."""
    size = np.asarray(np.abs(array if array.dtype.kind in "fc" else array.astype(np.float32)))
    usual = size < _MASKED
    np.copyto(size, 0, where=~(usual if usual.any() else np.isfinite(size)))
    return size


class Columns:
    """How large one output's values are at each place of its fixed axes, beside its largest."""

    def __init__(self, axes: Iterable[int]) -> None:
        self._shares: dict[int, Any] = dict.fromkeys(axes, 0)
        self._counts: dict[int, Any] = dict.fromkeys(self._shares, 0)

    def learn(self, expected: Array) -> None:
        if is_float(expected) and self._shares and (size := magnitudes(expected)).any():
            for axis in self._shares:
                others = tuple(other for other in range(size.ndim) if other != axis)
                own = size.max(others, keepdims=True).astype(np.float64)
                self._shares[axis] = np.maximum(self._shares[axis], own / own.max())
                self._counts[axis] += np.count_nonzero(size, others, keepdims=True)

    def shares(self) -> Any:
        """For each value, that of the smallest column which it lies in."""
        found: Any = np.float32(1)
        for axis, shares in self._shares.items():
            own = np.where(self._counts[axis] >= COLUMN_VALUES, shares, 1)
            found = np.minimum(found, own.astype(np.float32))
        return found


def compare(
    got: Array,
    expected: Array,
    tolerance: float,
    *,
    shares: Any = 1,
    saturates: bool = True,
    slack: Any = 0,
) -> Difference:
    """`got` may have been cast. A float saturates in an integer type; any other overflow differs.

    `shares` are those of `Columns`, and `slack` is a further error that each value may have.
    Where the model `saturates`, as a sigmoid does, runtimes are exact only beside 1.
    """
    if got.dtype.kind == "b":
        expected = expected.astype(bool)
    if not is_float(expected):
        exact = got.astype(np.float64) if is_float(got) else got
        return _verdict(got, expected, (exact != expected) & (np.asarray(slack) == 0), 0.0)
    wide = np.result_type(np.float32, *(a.dtype for a in (got, expected) if a.itemsize > 2))
    a, b = got.astype(wide, copy=False), expected.astype(wide, copy=False)
    with np.errstate(all="ignore"):
        error = np.abs(a - b)
        if not error.any():
            return Difference(0.0, None)
        # A sum that cancels carries the error of its terms, so a column's largest counts for all.
        scale = float(magnitudes(b).max(initial=0))
        floor = tolerance * _ROUNDING * max(min(scale, 4), saturates or not scale)
        floor += _least_step(got, scale)
        allowed = tolerance * np.abs(b) + (tolerance * scale / 10 * shares + floor + slack)
        if not is_float(got):  # cut to a whole number, from either side of one
            reach = np.where(np.isfinite(b), allowed, 0)
            low, due, high = (saturated(x, got.dtype.name) for x in (b - reach, b, b + reach))
            return _verdict(got, due, (got < low) | (got > high), 0.0)
        close = ((error <= allowed) & np.isfinite(b)) | (a == b) | (np.isnan(a) & np.isnan(b))
        largest = float(np.max(error, initial=0, where=np.isfinite(error) & (slack == 0)))
    return _verdict(got, expected, ~close, largest)


def may_be_rounding(got: Array, expected: Array) -> bool:
    """A frozen size moves values by a whole number, or all by the same amount or factor."""
    if not (is_float(got) and is_float(expected)):
        return False
    a, b = (array.astype(np.complex128) for array in (got, expected))
    usable = np.isfinite(a) & np.isfinite(b)
    errors, b = a[usable] - b[usable], b[usable]
    largest = np.abs(errors).max(initial=0)
    is_whole = largest > 0.5 and abs(largest - round(largest)) < 0.01
    steps = (errors, errors[b != 0] / b[b != 0])
    return not is_whole and not any(s.size > 1 and s.std() < abs(s.mean()) / 20 for s in steps)


def layout_fault(
    tensor: TensorSignature, got: Array, sizes: Sizes, *, with_dtype: bool = True
) -> str | None:
    """What is wrong with an output by the contract alone."""
    if with_dtype and got.dtype.name != tensor.dtype and got.dtype.kind != "O":
        return f"is {got.dtype.name}, but the contract has {tensor.dtype}"
    due = [None if dim is None else evaluate(dim, sizes) for dim in tensor.shape]
    if got.ndim == len(due) and all(d in (None, n) for d, n in zip(due, got.shape, strict=True)):
        return None
    formula = "" if list(tensor.shape) == due else f"{shape_text(tensor.shape)}, which is "
    return f"has shape {shape_text(got.shape)}, but the contract has {formula}{shape_text(due)}"


def agree(first: Sequence[Array], second: Sequence[Array]) -> bool:
    """Whether two runs of one model gave the same tensors."""
    return len(first) == len(second) and all(
        a.shape == b.shape
        and not compare(a, b, tolerance_for([b.dtype.name]) / 100, saturates=False).fault
        for a, b in zip(first, second, strict=True)
        if b.dtype.kind != "O"
    )


def is_faint(expected: Array, tolerance: float) -> bool:
    """Whether these floats are lost in what a sigmoid's approximation may add."""
    return is_float(expected) and magnitudes(expected).max(initial=0) <= 100 * tolerance * _ROUNDING


def _least_step(got: Array, scale: float) -> float:
    """Small values are flushed in a narrow type, which is a fault only if all are small."""
    if not is_float(got):
        return 0
    kind = ml_dtypes.finfo(got.dtype)  # type: ignore[no-untyped-call]
    return float(kind.smallest_subnormal) if scale >= kind.smallest_normal else 0


def _verdict(got: Array, expected: Array, wrong: Array, largest: float) -> Difference:
    if not wrong.any():
        return Difference(largest, None)
    first = tuple(int(i) for i in np.unravel_index(np.argmax(wrong), wrong.shape))
    count = int(wrong.sum())
    return Difference(
        largest,
        f"differs in {count} of {wrong.size} values: at {list(first)} it is "
        f"{got[first]!s}, and the source's is {expected[first]!s}",
        count,
    )
