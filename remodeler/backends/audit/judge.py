"""Decides whether a lowered op gave its oracle's results, as far as rounding lets one tell."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import ml_dtypes
import numpy as np

from remodeler.appliers.examples import Array
from remodeler.backends.audit import kinds
from remodeler.backends.audit.case import Case
from remodeler.backends.audit.hard_values import Probe
from remodeler.model.signature import shape_text
from remodeler.verification.comparison import is_float, tolerance_for

_SHAKE = 2  # units in the last place
_SHAKES = 6
_FLAT_FROM = 20
_MASKED = 1e30
_SLACK = 8  # times what a shake moves


def fault_in(case: Case, probe: Probe, got: Sequence[Array], due: Sequence[Array]) -> str | None:
    """Where the oracle itself gives NaN, any result is right."""
    for slot, (ours, right) in enumerate(zip(got, due, strict=True)):
        if ours.size != right.size or (ours.shape != right.shape and right.ndim):
            shapes = shape_text(ours.shape), shape_text(right.shape)
            return f"on {probe.label} it gives the shape {shapes[0]}, and not {shapes[1]}"
        is_free = case.op in kinds.BREAK_TIES_FREELY and "stable=True" not in case.form
        if is_free and not is_float(right) and _has_ties(probe):
            continue
        ours = ours.reshape(right.shape)
        with np.errstate(all="ignore"):
            ours = ours.astype(right.dtype) if right.dtype.name == "float16" else ours
            wrong = _wrong(case, probe, ours, right, 0)
            if wrong.any() and is_float(right):
                wrong = _wrong(case, probe, ours, right, _slack(case, probe, slot))
        if wrong.any():
            place = np.unravel_index(np.argmax(wrong), wrong.shape)
            given = [a for a in probe.operands if a.shape == right.shape]
            values = " and ".join(str(a[place]) for a in given)
            near = f", at {values}," if len(given) == len(probe.operands) else ""
            return f"on {probe.label}{near} it gives {ours[place]!s}, and not {right[place]!s}"
    return None


def _has_ties(probe: Probe) -> bool:
    return len(np.unique(probe.operands[0])) < probe.operands[0].size


def _wrong(case: Case, probe: Probe, got: Array, due: Array, slack: Any) -> Any:
    if not is_float(due):
        return got != due
    floats = [each for each in (due, *probe.operands) if is_float(each)]
    tolerance = tolerance_for(each.dtype.name for each in floats)
    kind = ml_dtypes.finfo(due.dtype)  # type: ignore[no-untyped-call]
    # Runtimes approximate a curve beside 1, but an op on tiny values has to keep them.
    scale = max((np.abs(each.astype(np.float64)).max(initial=0) for each in floats[1:]), default=1)
    floor = tolerance / 1000 * (scale if 0 < scale < 1 else 1) + float(kind.smallest_normal)
    beside_one = max(tolerance / 1000, float(kind.eps))
    if case.op in kinds.GATE_ANOTHER:
        floor = beside_one * max(scale, _FLAT_FROM)
    elif case.op in kinds.GATES and not 0 < scale < 1:
        floor = beside_one * _FLAT_FROM
    elif case.op in kinds.EXACT_BESIDE_ONE:
        floor = beside_one
    a, b = got.astype(np.float64), due.astype(np.float64)
    if case.op in kinds.BLEND:
        floor += tolerance / 10 * np.abs(b[np.isfinite(b)]).max(initial=0)
    masked = _MASKED if kind.maxexp > 100 else float(kind.max) / 2
    are_masks = (np.abs(b) >= masked) & (a * np.sign(b) >= masked)
    is_close = np.isfinite(b) & (np.abs(a - b) <= tolerance * np.abs(b) + floor + slack)
    return ~(is_close | are_masks | np.isnan(b))


def _slack(case: Case, probe: Probe, slot: int) -> Any:
    """How far rounding of the operands moves each result.

    The slope is taken between two points on one side of the operands, so a jump that lies
    exactly at them, as of `floor`, excuses nothing.
    """
    random, moved = np.random.default_rng(0), np.zeros(())
    for _ in range(_SHAKES):
        ways = [random.choice((-2, -1, 1, 2), each.shape) for each in probe.operands]
        with suppress(Exception):  # a shaken value may lie outside the op's domain
            near, far = (
                case.oracle(
                    [_shaken(a, way * n) for a, way in zip(probe.operands, ways, strict=True)]
                )[slot]
                for n in (1, 2)
            )
            step = np.abs(far.astype(np.float64) - near.astype(np.float64))
            moved = np.fmax(moved, np.where(np.isfinite(step), step, 0))
    return _SLACK * moved


def _shaken(array: Array, units: Array) -> Array:
    if not is_float(array):
        return array
    unit = _SHAKE * float(ml_dtypes.finfo(array.dtype).eps)  # type: ignore[no-untyped-call]
    return np.array(array.astype(np.float64) * (1 + unit * units)).astype(array.dtype)
