"""The measures of `accept`, as pure functions of an artifact's array and the model's."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.verification.comparison import is_float

_SAME_BOX = 0.9  # IoU
_ROUNDING, _CLOSE = 1e-12, 1e-6  # shares of a squared value: what float32 loses, and float16
_MAGNIFIED = 3
_FEWEST_ROWS = 8  # that show a variance


class Share(NamedTuple):
    hits: int
    total: int


class Boxes(NamedTuple):
    """The detections of one image."""

    corners: Array  # x1, y1, x2, y2
    labels: Array


def is_as_finite(got: Array, due: Array) -> bool:
    """Whether `got` is finite wherever the model is."""
    if not is_float(got):
        return True
    expected = np.isfinite(due) if got.shape == due.shape else np.isfinite(due).all()
    return not np.any(expected & ~np.isfinite(got))


def _numbers(got: Array, due: Array) -> tuple[Array, Array]:
    """In float64, with 0 where both hold the same infinity, or NaN."""
    a, b = got.astype(np.float64), due.astype(np.float64)
    same = ~np.isfinite(b) & ((a == b) | (np.isnan(a) & np.isnan(b)))
    return np.where(same, 0, a), np.where(same, 0, b)


class Rows(NamedTuple):
    """The vectors along the last axis of one call."""

    cosines: Array
    energies: Array  # the mean square, on the side where it is greater
    variances: Array  # of the model's


def rows_of(got: Array, due: Array) -> Rows:
    """A vector of zeros is like another, and unlike all else."""
    if got.shape != due.shape:
        return Rows(np.array([-1.0]), np.array([np.nan]), np.array([np.nan]))
    if not due.size:
        return Rows(*np.zeros((3, 0)))
    a, b = (each.reshape(-1, *due.shape[-1:] or [1]) for each in _numbers(got, due))
    with np.errstate(all="ignore"):
        ours, theirs = (a * a).mean(-1), (b * b).mean(-1)
        cosines = np.nan_to_num((a * b).mean(-1) / np.sqrt(ours) / np.sqrt(theirs))
        return Rows(np.where((a == b).all(-1), 1, cosines), np.maximum(ours, theirs), b.var(-1))


def cosine(got: Array, due: Array) -> float:
    return float(rows_of(got, due).cosines.min(initial=1))


def max_error(got: Array, due: Array) -> float:
    if got.shape != due.shape:
        return np.inf
    a, b = _numbers(got, due)
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf).max(initial=0))


def top1(got: Array, due: Array) -> Share:
    """Where the model's best places tie, any of them is right."""
    if not is_float(due):
        if got.shape != due.shape:
            return Share(0, max(got.size, due.size, 1))
        return Share(int(np.sum(got == due)), due.size)
    rows = int(np.prod(due.shape[:-1]))
    if got.shape != due.shape:
        return Share(0, max(rows, 1))
    if not due.size:
        return Share(0, 0)
    a, b = (np.atleast_1d(array.astype(np.float64)) for array in (got, due))
    chosen = np.take_along_axis(b, a.argmax(-1)[..., None], -1)[..., 0]
    return Share(int(np.sum(chosen == b.max(-1))), rows)


def likely_misses(got: Array, due: Array) -> float:
    """How many rows of floats such an error would cost their best place, on average.

    A few rows show a rare miss only by luck. A larger error, of either sign, shows more of them.
    """
    error = _MAGNIFIED * np.subtract(*_numbers(got, due))
    shares = [top1(due.astype(np.float64) + each, due) for each in (error, -error)]
    return sum(each.total - each.hits for each in shares) / (2 * _MAGNIFIED)


def matched(got: Boxes, due: Boxes) -> Share:
    """A pair counts for both its boxes, and no box is in two pairs."""
    a, b = got.corners.astype(np.float64)[:, None], due.corners.astype(np.float64)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    common = sides.clip(0).prod(-1)
    union = sum((box[..., 2:] - box[..., :2]).clip(0).prod(-1) for box in (a, b)) - common
    overlap = np.where((a == b).all(-1), 1, common / np.maximum(union, 1e-30))
    overlap[got.labels[:, None] != due.labels[None]] = 0
    pairs = 0
    while overlap.max(initial=0) >= _SAME_BOX:
        row, column = np.unravel_index(overlap.argmax(), overlap.shape)
        overlap[row], overlap[:, column], pairs = 0, 0, pairs + 1
    return Share(2 * pairs, len(got.labels) + len(due.labels))


class Spread:
    """Sets an output's error beside how much the model's values differ from row to row.

    A bar that is taken over the whole output sees neither its small columns, such as scores beside
    boxes, nor a file that gives much the same for every input.
    """

    def __init__(self, *, has_columns: bool) -> None:
        self._has_columns, self._rows = has_columns, 0
        self._sums: Any = 0  # for each column: of the values, their squares and the squared errors

    def add(self, got: Array, due: Array) -> None:
        if got.shape == due.shape and due.size:
            width = due.shape[-1] if self._has_columns else 1
            a, b = (each.reshape(-1, width) for each in _numbers(got, due))
            with np.errstate(all="ignore"):
                self._sums += np.array([each.sum(0) for each in (b, b * b, np.square(a - b))])
            self._rows += len(b)

    @property
    def is_constant(self) -> bool:
        mean, power, _ = self._means()
        return self._rows > 1 and bool((power - mean * mean <= _ROUNDING * power).all())

    @property
    def is_drowned(self) -> bool:
        """Whether, in over a quarter of the columns, the error is half the variance or more."""
        mean, power, error = self._means()
        counts = power > _ROUNDING * power.max()
        is_lost = (2 * error > power - mean * mean) & (error > _CLOSE * power) & counts
        return self._rows >= _FEWEST_ROWS and bool(4 * is_lost.sum() > counts.sum())

    def _means(self) -> Array:
        return np.asarray(self._sums / self._rows) if self._rows else np.zeros((3, 1))


def noise(got: Array, due: Array) -> float:
    """The squared error beside the squared values, at most 1. It is smooth, so it can rank."""
    if got.shape != due.shape:
        return 1
    if not is_float(due):
        return float(np.mean(got != due)) if due.size else 0
    a, b = _numbers(got, due)
    with np.errstate(all="ignore"):
        error = np.square(a - b).sum()
        return float(np.fmin(error / np.square(b).sum(), 1)) if error else 0
