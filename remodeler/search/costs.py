"""Estimates what a run would cost."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from remodeler.dims import Dim, Sizes, evaluate
from remodeler.model.signature import TensorSignature

# One core of a plain machine. Fixed figures choose the same sizes everywhere.
_MULTIPLICATIONS_A_SECOND = 2e10
_VALUES_A_SECOND = 2.5e8
_COMPARED_A_SECOND = 3e7
_BYTES_A_VALUE = 16  # of the largest tensor, since a few such are alive at once
_BYTES_A_COMPARED = 40
_BYTES_A_SECOND = 2**29  # what a run of unknown work can fill


class Work(NamedTuple):
    """Tensors of one kind that a run makes."""

    values: Dim  # in each of them
    multiplications: Dim  # for each value
    tensors: int


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


class Timing(NamedTuple):
    sizes: Sizes
    seconds: float


def cost_of_work(work: Sequence[Work], boundary: Iterable[TensorSignature], sizes: Sizes) -> Cost:
    def count(dim: Dim | None) -> int:
        try:
            return 1 if dim is None else max(evaluate(dim, sizes), 0)
        except ZeroDivisionError:
            return 0

    compared = sum(prod(map(count, tensor.shape)) for tensor in boundary)
    seconds = compared / _COMPARED_A_SECOND + sum(
        tensors * count(values) * (count(each) / _MULTIPLICATIONS_A_SECOND + 1 / _VALUES_A_SECOND)
        for values, each, tensors in work
    )
    largest = max((count(each.values) for each in work), default=0)
    return Cost(seconds, (largest * _BYTES_A_VALUE + compared * _BYTES_A_COMPARED) / 2**20)


def cost_by_timings(timings: Iterable[Timing], sizes: Sizes) -> Cost:
    """For work that shapes do not tell. A growing size counts by its square, as in attention."""
    seconds = min(
        (
            timing.seconds
            * prod(max(size / max(timing.sizes[name], 1), 1) ** 2 for name, size in sizes.items())
            for timing in timings
        ),
        default=0,
    )
    return Cost(seconds, seconds * _BYTES_A_SECOND / 2**20)
