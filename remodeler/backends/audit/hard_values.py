"""Makes the operands on which a lowering is likely to go wrong, and which real models meet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from remodeler.appliers.examples import Array
from remodeler.backends.audit import kinds
from remodeler.backends.audit.case import Case
from remodeler.verification.comparison import is_float

LONGEST_SWEEP = 100

_ENOUGH_VALUES = 200  # a small operand is drawn several times
_MOST_DRAWS = 6
_LARGE = 12, 18, 20, 21, 30, 50, 88, 89, 100, 101, 104, 1e3, 1e4
_BOUNDARIES = 0, 0.1, 0.2, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 6
_LEAST = float(np.finfo(np.float32).min)  # some targets compute float64 in float32
_PAST_FLOAT32 = 2**24 + 1


class Probe(NamedTuple):
    label: str
    operands: list[Array]


def probes(case: Case) -> Iterator[Probe]:
    """Each kind of value goes to all operands at once, and to each of the first few alone."""
    random, real = np.random.default_rng(0), list(map(_defined, case.operands))
    yield Probe("its own values", real)
    draws = min(_MOST_DRAWS, -(-_ENOUGH_VALUES // max(1, *(each.size for each in real))))
    slots = range(len(real))
    choices = [slots, *([slot] for slot in slots[:4] if len(real) > 1)]
    makers = [_Values(case, each, random).kinds(slot) for slot, each in enumerate(real)]
    for label in dict.fromkeys(label for own in makers for label in own):
        for chosen in choices:
            if any(label in makers[slot] for slot in chosen):
                for _ in range(1 if label == "zeros" else draws):
                    operands = list(real)
                    for slot in chosen:
                        if make := makers[slot].get(label):
                            with np.errstate(over="ignore"):
                                operands[slot] = np.array(make()).astype(real[slot].dtype)
                    yield Probe(label, operands)
    for size in range(1, LONGEST_SWEEP + 1) if case.swept else ():
        shape = list(real[0].shape)
        for turn, axis in enumerate(reversed(case.swept)):  # two long axes at most
            shape[axis] = case.least - 1 + (size, LONGEST_SWEEP + 1 - size, 2 + size % 7)[turn]
        first = random.standard_normal(shape).astype(real[0].dtype)
        yield Probe(f"the shape {shape}", [first, *real[1:]])


def _defined(array: Array) -> Array:
    """A cast of infinity gives some huge integer, which a model then has to mask."""
    if array.dtype != np.int64:
        return array
    return np.where(np.abs(array.astype(np.float64)) < 2**62, array, 0)


def has_hard_values(op: str, dtype: np.dtype[Any]) -> bool:
    """Other integers are sizes, offsets or places, which only the model can choose."""
    return dtype.kind not in "iu" or op in kinds.DO_ARITHMETIC or op in kinds.COUNT_FROM_THE_END


class _Values:
    def __init__(self, case: Case, real: Array, random: np.random.Generator) -> None:
        self._case, self._real, self._random = case, real, random

    def kinds(self, slot: int) -> dict[str, Callable[[], Any]]:
        found: dict[str, Callable[[], Any]] = {"zeros": lambda: np.zeros_like(self._real)}
        if self._real.dtype.kind == "b":
            return found | {"ties": lambda: self._some(0.5), "masks": lambda: ~self._rows()}
        return found | (self._floats(slot) if is_float(self._real) else self._integers())

    def _floats(self, slot: int) -> dict[str, Callable[[], Any]]:
        op, kind = self._case.op, ml_dtypes.finfo(self._real.dtype)  # type: ignore[no-untyped-call]
        is_narrow = kind.maxexp < 100
        tiny, large = ((1e-4, 1e-3), _LARGE[:-2]) if is_narrow else ((1e-10, 1e-7, 1e-5), _LARGE)
        ties = (*_BOUNDARIES, *(n for n in self._case.numbers if abs(n) <= large[-1]))
        found: dict[str, Callable[[], Any]] = {
            "tiny values": lambda: self._signed(tiny) * self._random.uniform(1, 2, self._shape),
            "large values": lambda: self._signed(large),
            "ties": lambda: self._signed(ties),
            "positive ties": lambda: self._drawn(ties),
            "probabilities": lambda: self._drawn((0, *tiny, 0.1, 0.5, 0.9, 1 - tiny[-1], 1)),
            "values far from zero": lambda: self._random.normal(large[-2], 1, self._shape),
        }
        meets_masks = op in kinds.MEET_MASKS and "rounding_mode" not in self._case.form
        if meets_masks or ("attention" in op.lower() and slot == 3):
            for mask in (-1e4 if is_narrow else -1e9, max(float(kind.min), _LEAST), -np.inf):
                found[f"masks of {mask:.3g}"] = lambda mask=mask: self._masked(mask)  # type: ignore[misc]
        if op in kinds.MEET_NAN:
            found["NaN and infinity"] = lambda: self._signed((np.nan, np.inf, 0, 1))
        return found

    def _integers(self) -> dict[str, Callable[[], Any]]:
        real, is_signed = self._real, self._real.dtype.kind == "i"
        if self._case.op not in kinds.DO_ARITHMETIC:
            return {"places from the end": lambda: -1 - real} if is_signed else {}
        draw = self._signed if is_signed else self._drawn
        found: dict[str, Callable[[], Any]] = {"ties": lambda: draw(range(1, 9))}
        if real.itemsize >= 4 and "mul" not in self._case.op.lower():
            found["large values"] = lambda: draw((3, *range(_PAST_FLOAT32, _PAST_FLOAT32 + 9)))
        return found

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._real.shape

    def _drawn(self, values: Any) -> Any:
        return self._random.choice(np.array(values), self._shape)

    def _signed(self, values: Any) -> Any:
        return self._drawn(values) * self._drawn((-1, 1))

    def _some(self, share: float) -> Any:
        return self._random.random(self._shape) < share

    def _rows(self) -> Any:
        """Some places, and all of some rows."""
        rows = self._random.random((*self._shape[:-1], 1)[: len(self._shape)]) < 0.3
        return self._some(0.4) | rows

    def _masked(self, mask: float) -> Any:
        return np.where(self._rows(), mask, self._real.astype(np.float64))
