"""Checks that a model made for several rows gives each the result that it would get alone.

A freed batch computes each row alone. Where rows meet in the original, that changes its results.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np

from remodeler.appliers.arrays import cast
from remodeler.appliers.examples import Array, Examples
from remodeler.dims import Sizes
from remodeler.model.source import ONLY_THE_BATCH
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.editing.batching.inputs import BATCH
from remodeler.onnxgraph.editing.batching.layout import Arrays
from remodeler.onnxgraph.editing.batching.model import Freed

_COUNTS = (2, 5, 19, 67, 259, 1031)  # rows may meet only at a distance
_QUICK = 0.1  # seconds for a run, beyond which no larger batch is tried
_SCALES = (-1, *(sign * 10**power for power in range(1, 7) for sign in (1, -1)))
_FEW_ROWS = 20
_NUDGE = 2**-17  # a little more than the rounding of float32


class WholeBatch:
    def __init__(
        self, run: Callable[[Arrays], Arrays], freed: Freed, outputs: Collection[str]
    ) -> None:
        self._run, self._freed, self._layout, self._outputs = run, freed, freed.layout, outputs
        self._seconds = 0.0  # of the last run on a whole batch

    def fault(self, examples: Examples, sizes: Sizes, counts: Sequence[int] = ()) -> str | None:
        """How the rows meet. `counts` are the batches to try, where the registry fixes them."""
        baked = self._layout.baked
        names = [tensor.name for tensor in examples.signature.inputs]
        for turn, count in enumerate([baked] if baked > 1 else counts or _COUNTS):
            if count < 2 or (turn > 1 and self._seconds > _QUICK):
                break
            # With few rows, one draw of ids or flags may make them all alike.
            for seed in range(3 if count < _FEW_ROWS and self._seconds < _QUICK else 1):
                for arrays in examples.candidates(sizes | {BATCH: count}, seed):
                    feed = dict(zip(names, arrays, strict=True))
                    if (whole := self._whole(feed)) is None:
                        continue
                    # The rules that free a baked batch without groups keep rows apart at any value.
                    tries_large = (turn, seed) == (0, 0) and (baked == 1 or self._freed.is_grouped)
                    if fault := self._fault(feed, whole, count, tries_large):
                        return fault
                    break
        return None

    def _fault(self, feed: Arrays, whole: Arrays, count: int, tries_large: bool) -> str | None:
        if name := self._changed(feed, whole, count, 1e-3):
            return self._told(name, count, "")
        if tries_large:
            for scale, scaled in _scaled_up(feed):
                results = self._whole(scaled)
                if results and (name := self._changed(scaled, results, count, 1e-4)):
                    return self._told(name, count, f", with inputs {scale:g} times as large")
        return None

    def _whole(self, feed: Arrays) -> Arrays | None:
        start = time.process_time()
        with suppress(Exception):  # then the original does not take this input
            results = self._run(feed)
            self._seconds = time.process_time() - start
            return results
        return None

    def _changed(self, feed: Arrays, whole: Arrays, count: int, tolerance: float) -> str | None:
        """An output that differs by more than rounding or chance would explain."""
        layout, is_cheap = self._layout, count < _FEW_ROWS and self._seconds < _QUICK
        rows = list(range(count)) if is_cheap else sorted({0, count // 2, count - 1})
        some = {name: feed[name].take(rows, axis) for name, axis in layout.inputs.items()}
        try:
            alone = layout.row_by_row(self._run, {**feed, **some})
        except Exception:  # the comparison of samples tells of an original that takes no row
            return None
        for name, own in alone.items():
            if name not in self._outputs or not own.ndim:  # a list has no axes to compare along
                continue
            ways = layout.rows_of(name, whole[name], count, rows, own.shape)
            wrong = min((self._differing(way, own, tolerance) for way in ways), default=None)
            if wrong is None or (
                wrong and wrong > 4 * self._unsteady(feed, whole, name, tolerance)
            ):
                return name
        return None

    def _unsteady(self, feed: Arrays, whole: Arrays, name: str, tolerance: float) -> float:
        """The share of an output that changes with inputs which differ in their last digits."""
        runs = filter(None, (self._whole(_nudged(feed, seed)) for seed in range(3)))
        return max((self._differing(run[name], whole[name], tolerance) for run in runs), default=0)

    def _differing(self, a: Array, b: Array, tolerance: float) -> float:
        """The share of the values that differ."""
        if a.shape != b.shape or not a.size:
            return float(a.shape != b.shape)
        is_coarse = self._freed.shares_scales  # the result keeps that difference
        if "float" not in a.dtype.name:
            return 0 if is_coarse else float(np.mean(a != b))
        tolerance = max(tolerance, 1e-2) if a.itemsize == 2 else tolerance
        a, b = a.astype(np.float64), b.astype(np.float64)
        if is_coarse:
            with np.errstate(all="ignore"):
                return float(np.linalg.norm(a - b) > np.linalg.norm(b) / 2)
        scale = np.abs(b[np.abs(b) < 1e30]).max(initial=0)
        # A sigmoid is exact only beside 1, however small its results are.
        floor = tolerance * scale / 10 + 1e-6 * (scale <= 1)
        return float(np.mean(~np.isclose(a, b, tolerance, floor, equal_nan=True)))

    def _told(self, name: str, count: int, values: str) -> str:
        if self._layout.baked > 1:
            return (
                f"in output {quoted(name)}{values}, the original's {count} rows depend on their "
                f"position or on each other, and then that axis is no batch: {ONLY_THE_BATCH}"
            )
        first, axis = next(iter(self._layout.inputs.items()))
        return (
            f"the original takes {count} entries on axis {axis} of {quoted(first)} already, and "
            f"its output {quoted(name)} is not that of each entry alone{values}. Leave the dynamic "
            "batch out, or name each input's real batch, as in `dynamic_batch: {x: 1}`"
        )


def _scaled_up(feed: Arrays) -> Iterator[tuple[float, Arrays]]:
    """Rows may meet only past a threshold. Wide integers are ids or lengths, and stay."""
    signals = {
        name: array.astype(np.float64)
        for name, array in feed.items()
        if "float" in array.dtype.name or array.dtype.name in ("int8", "uint8", "int16")
    }
    if not signals:
        return
    for scale in _SCALES:
        with np.errstate(over="ignore"):
            scaled = {name: cast(x * scale, feed[name].dtype.name) for name, x in signals.items()}
        if all(np.isfinite(array).all() for array in scaled.values()):
            yield scale, {**feed, **scaled}


def _nudged(feed: Arrays, seed: int) -> Arrays:
    random = np.random.default_rng(seed)
    return {
        name: np.asarray(x * (1 + _NUDGE * random.uniform(-1, 1, x.shape)), x.dtype)
        if x.dtype.kind == "f"
        else x
        for name, x in feed.items()
    }
