"""Pairs a source's inner values with an artifact's: by name where names hold, else by value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import permutations
from math import inf
from typing import NamedTuple

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.appliers.masks import MASKED_SCORE
from remodeler.providers.inner_values import INPUT, InnerValue

_SKETCHED = 128  # values of each tensor, by which the likely counterparts are chosen
_MOST_COMPARED = 12
_ALIKE = 0.3  # unrelated tensors are about 0.7 apart, by `_distances`
_EXACT, _CLOSE = 2e-7, 1e-5
_MOST_AXES = 5
_TRUSTED_SHARE = 0.8


class Match(NamedTuple):
    position: int  # among the artifact's values
    error: float
    is_named: bool = False
    order: tuple[int, ...] = ()  # of the source's axes but those of size 1, where it is another


def relative_error(got: Array, due: Array) -> float:
    """The largest difference, over the largest magnitude. It is infinite for a new NaN."""
    if got.size != due.size:
        return inf
    wide = np.result_type(np.float32, *(a.dtype for a in (got, due) if a.itemsize > 2))
    a, b = (array.reshape(-1).astype(wide, copy=False) for array in (got, due))
    with np.errstate(all="ignore"):
        is_masked = b.real <= MASKED_SCORE
        counts = (a != b) & ~np.isnan(b) & ~(is_masked & (a.real <= MASKED_SCORE))
        largest = float(np.abs(a - b).max(initial=0, where=counts))
        scale = float(np.abs(b).max(initial=0, where=np.isfinite(b) & ~is_masked))
    return largest / (scale or 1) if largest < inf else inf


def is_telling(array: Array) -> bool:
    """Whether another tensor could not be like it by chance, as one mask is like another."""
    sketch = _sketch(array)
    return bool((sketch % 1).any() or np.unique(sketch).size > _SKETCHED // 16)


class Counterparts:
    """An artifact's inner values. A reshape changes no match, since they are compared flat."""

    def __init__(self, values: Sequence[InnerValue]) -> None:
        self.values = values
        self._by_size: dict[int, list[int]] = defaultdict(list)
        for position, value in enumerate(values):
            self._by_size[value.array.size].append(position)
        self._shapes = {value.array.squeeze().shape for value in values}
        self._sketches = {
            size: np.array([_sketch(values[i].array) for i in own])
            for size, own in self._by_size.items()
        }

    def nearest(self, array: Array) -> Match | None:
        """The first of the best, unless none is like it. Its axes may be in another order."""
        found, plain = [self._nearest_flat(array)], array.squeeze()
        if (found[0] is None or found[0].error > _CLOSE) and plain.ndim <= _MOST_AXES:
            for order in permutations(range(plain.ndim)):
                moved = plain.transpose(order)
                if moved.shape != plain.shape and moved.shape in self._shapes:
                    match = self._nearest_flat(moved)
                    # The same values in the same order are the likelier counterpart.
                    if match and (found[0] is None or 2 * match.error < found[0].error):
                        found.append(match._replace(order=order))
        return min(filter(None, found), key=lambda match: match.error, default=None)

    def array_like(self, array: Array, match: Match) -> Array:
        """The counterpart's values, in the shape and type of the source's array."""
        other = self.values[match.position].array
        if match.order:
            moved = other.reshape(array.squeeze().transpose(match.order).shape)
            other = moved.transpose(np.argsort(match.order))
        return other.reshape(array.shape).astype(array.dtype)

    def _nearest_flat(self, array: Array) -> Match | None:
        if array.size not in self._sketches:
            return None
        distances = _distances(self._sketches[array.size], _sketch(array))
        order = np.argsort(distances, kind="stable")[:_MOST_COMPARED]
        found = []
        for i in order[distances[order] <= 2 * distances.min() + 1e-3]:
            position = self._by_size[array.size][i]
            found.append(Match(position, relative_error(self.values[position].array, array)))
            if found[-1].error <= _EXACT:
                break
        best = min(found, key=lambda match: match.error)
        return best if min(distances.min(), best.error) < _ALIKE else None

    def matches(self, source: Sequence[InnerValue]) -> list[Match | None]:
        named = self._by_name(source)
        return [
            Match(named[i], relative_error(self.values[named[i]].array, value.array), True)
            if i in named
            else self.nearest(value.array)
            for i, value in enumerate(source)
        ]

    def _by_name(self, source: Sequence[InnerValue]) -> dict[int, int]:
        """Two exports may both have a `val_12`, so most shared names must be of the same op."""
        own = {value.tensor: i for i, value in enumerate(self.values) if value.op != INPUT}
        pairs = {i: own[v.tensor] for i, v in enumerate(source) if v.tensor and v.tensor in own}
        same = sum(source[i].op == self.values[j].op for i, j in pairs.items())
        if same < _TRUSTED_SHARE * len(pairs):
            return {}
        return {i: j for i, j in pairs.items() if source[i].array.size == self.values[j].array.size}


@cache
def _places(size: int) -> Array:
    if size <= _SKETCHED:
        return np.arange(size)
    return np.random.default_rng(0).integers(0, size, _SKETCHED)


def _sketch(array: Array) -> Array:
    values = array.flat[_places(array.size)]
    real = values.real if values.dtype.kind == "c" else values
    return np.asarray(np.nan_to_num(real.astype(np.float64), posinf=1e30).clip(MASKED_SCORE, 1e30))


def _distances(sketches: Array, sketch: Array) -> Array:
    """From 0 to 1, whatever the scale. Places that are 0 in both say nothing."""
    sums = np.abs(sketches) + np.abs(sketch)
    parts = np.abs(sketches - sketch) / np.maximum(sums, 1e-300)
    return np.asarray(parts.sum(1) / np.maximum(np.count_nonzero(sums, axis=1), 1))
