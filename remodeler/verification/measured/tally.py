"""Gives each output its bars, and gathers the measures over many calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from remodeler.appliers.arrays import Operands
from remodeler.appliers.examples import Array
from remodeler.model.dtypes import FLOATS, is_container
from remodeler.model.errors import CannotCompare
from remodeler.model.measurement import Measure
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.model.steps import Cast, TopK, inverse
from remodeler.verification.comparison import is_float, magnitudes
from remodeler.verification.measured import measures
from remodeler.verification.measured.measures import Boxes, Rows, Share, Spread
from remodeler.verification.ranking import detection_slots

# A cosine is blind to scale, so a default has `max_error` too, as a share of the largest value.
DEFAULTS = {
    "float16": {"cosine": 0.999, "max_error": 0.05, "top1": 0.99, "matched": 0.95},
    "int8": {"cosine": 0.99, "max_error": 0.2, "top1": 0.95, "matched": 0.8},
    "int4": {"cosine": 0.9, "max_error": 0.4, "top1": 0.8, "matched": 0.7},
}
_QUIET = 0.01  # of the mean energy of a row
_OFFSET = 4  # rows that differ from their means by less than a quarter of their energy have one
_SIGNALS = ("uint8", "int8", "int16")  # floats that `dtype` made pixels or sound of


class Bar(NamedTuple):
    slot: int
    measure: str
    value: float
    is_default: bool


def bars_of(plan: SubnetPlan, precision: str, left_out: Collection[str] = ()) -> list[Bar]:
    bars, states = list[Bar](), set(plan.final.states.values())
    decoded = list(detection_slots(plan))
    covered: set[int] = set()  # by another output's measure, and so in no need of a default
    for slot, tensor in enumerate(plan.final.outputs):
        if tensor.name in left_out:
            continue
        if is_container(tensor.dtype) or tensor.dtype.startswith("complex"):
            raise CannotCompare(
                f"no measure fits output {quoted(tensor.name)}, which is {tensor.dtype}; "
                "leave it out with `outputs_keep`"
            )
        if (accept := plan.accept.get(tensor.name)) and accept.bars:
            bars += [Bar(slot, *stated, is_default=False) for stated in accept.bars.items()]
            if accept.matched:
                covered.update(decoded)
            if accept.top1 and (top := _top_k(plan, slot)) and not top.part:
                covered.add(slot + 1)
            continue
        if slot in covered:
            continue
        if [slot] == decoded[:1]:
            names = ["matched"]
            covered.update(decoded)
        elif tensor.dtype not in FLOATS:
            is_signal = tensor.dtype in _SIGNALS and _was_float(plan, slot)
            names = ["max_error"] if is_signal else ["top1"]
        elif tensor.name in states or tensor.shape[-1:] in ((), (1,)):
            names = ["max_error"]
        else:
            names = ["cosine", "max_error"]
        bars += [Bar(slot, name, DEFAULTS[precision][name], is_default=True) for name in names]
    return bars


def _was_float(plan: SubnetPlan, slot: int) -> bool:
    return any(isinstance(s, Cast) and s.source in FLOATS for s in plan.kept[slot][1].steps)


def _top_k(plan: SubnetPlan, slot: int) -> TopK | None:
    return next((step for step in plan.kept[slot][1].steps if isinstance(step, TopK)), None)


def _best_indices(plan: SubnetPlan, slot: int, indices: Array) -> Array:
    """The first of each `top_k`, since the lesser places change hands at any rounding."""
    steps = plan.kept[slot][1].steps
    at, top = next((i, step) for i, step in enumerate(steps) if isinstance(step, TopK))
    return np.asarray(Operands({}).through(map(inverse, steps[:at:-1]), indices).take(0, top.axis))


def _pictures(plan: SubnetPlan, outputs: Sequence[Array]) -> Iterator[Boxes]:
    boxes, _, labels, counts = (outputs[slot] for slot in detection_slots(plan))
    rows = boxes.reshape(counts.size, -1, 4), labels.reshape(counts.size, -1), counts.ravel()
    for corners, own, count in zip(*rows, strict=True):
        yield Boxes(corners[: int(count)], own[: int(count)])


def _default_cosine(bar: float, calls: Sequence[tuple[str, Rows]]) -> tuple[float, str, float]:
    """The least cosine of the rows that are not quiet, its sample, and the bar for such rows.

    The background of a mask has no direction. Any two rows around one large value, such as GPT-2's
    logits, have a cosine near 1, so there the bar is higher.
    """
    _, energies, variances = np.concatenate([rows for _, rows in calls], axis=1)
    is_known = np.isfinite(energies)
    energy, variance = energies[is_known].sum(), variances[is_known].sum()
    quiet = _QUIET * energy / max(is_known.sum(), 1)
    least, sample = min(
        (float(rows.cosines[~(rows.energies < quiet)].min(initial=1)), name) for name, rows in calls
    )
    if _OFFSET * variance < energy:
        loss = (1 - bar) * max(_OFFSET * variance / energy, 1e-4)
        bar = round(1 - float(f"{loss:.1g}"), 12)
    return least, sample, bar


def spreads_of(plan: SubnetPlan, bars: Sequence[Bar]) -> dict[int, Spread]:
    """By slot. Boxes and indices have none, since they change places."""
    outputs = plan.final.outputs
    return {
        bar.slot: Spread(has_columns=any(type(n) is int for n in outputs[bar.slot].shape[-1:]))
        for bar in bars
        if bar.measure != "matched" and outputs[bar.slot].dtype != "object"
        if not ((top := _top_k(plan, bar.slot)) and top.part)
    }


@dataclass
class _Sum:
    worst: float = -inf  # the loss of the worst call, which is 0 where it is exact
    sample: str | None = None
    hits: int = 0
    total: int = 0
    likely_misses: float = 0
    rows: list[tuple[str, Rows]] = field(default_factory=list)  # for a default cosine


class Tally:
    def __init__(self, plan: SubnetPlan, bars: Sequence[Bar]) -> None:
        self._plan, self._sums = plan, {bar: _Sum() for bar in bars}
        # Boxes and indices jump as they change places, where their sorted scores only move.
        self._smooth = {bar.slot: bar.slot for bar in bars}
        for bar in bars:
            if bar.measure == "matched":
                self._smooth[bar.slot] = list(detection_slots(plan))[1]
            elif top := _top_k(plan, bar.slot):
                self._smooth[bar.slot] = bar.slot - top.part
        self._scales: dict[int, float] = defaultdict(float)
        self.noise: dict[str, float] = defaultdict(float)  # by output, summed over the calls

    def add(self, sample: str, got: Sequence[Array], due: Sequence[Array]) -> None:
        for slot, smooth in self._smooth.items():
            name = self._plan.final.outputs[slot].name
            self.noise[name] += measures.noise(got[smooth], due[smooth])
        for bar, own in self._sums.items():
            pair = got[bar.slot], due[bar.slot]
            if bar.measure == "cosine" and bar.is_default:
                own.rows.append((sample, measures.rows_of(*pair)))
                continue
            if bar.measure == "cosine":
                loss = 1 - measures.cosine(*pair)
            elif bar.measure == "max_error":
                loss = measures.max_error(*pair)
                scale = float(magnitudes(due[bar.slot]).max(initial=0))
                self._scales[bar.slot] = max(self._scales[bar.slot], scale)
            else:
                hits, total = self._share(bar, got, due)
                own.hits, own.total = own.hits + hits, own.total + total
                loss = 1 - hits / total if total else 0
                is_of_scores = bar.measure == "top1" and not _top_k(self._plan, bar.slot)
                if is_of_scores and is_float(pair[1]) and pair[0].shape == pair[1].shape:
                    own.likely_misses += measures.likely_misses(*pair)
            if loss > own.worst:
                own.worst, own.sample = loss, sample

    def _share(self, bar: Bar, got: Sequence[Array], due: Sequence[Array]) -> Share:
        plan = self._plan
        if bar.measure == "matched":
            shares = list(map(measures.matched, _pictures(plan, got), _pictures(plan, due)))
            return Share(sum(each.hits for each in shares), sum(each.total for each in shares))
        if top := _top_k(plan, bar.slot):
            slot = bar.slot + 1 - top.part
            return measures.top1(*(_best_indices(plan, slot, side[slot]) for side in (got, due)))
        return measures.top1(got[bar.slot], due[bar.slot])

    @property
    def likely_use(self) -> float:
        """Of the misses that a `top1` allows, the share that other samples would likely use."""
        shares = (
            (own.likely_misses, own.total * (1 - bar.value)) for bar, own in self._sums.items()
        )
        return max((misses / allowed for misses, allowed in shares if allowed), default=0)

    def measures(self) -> Iterator[Measure]:
        for bar, own in self._sums.items():
            value, limit, rows = 1 - own.worst, bar.value, None
            if bar.measure == "max_error":
                value = own.worst
                if bar.is_default:
                    limit = float(f"{bar.value * self._scales[bar.slot]:.3g}")
            elif bar.measure != "cosine":
                value, rows = own.hits / own.total if own.total else 1, own.total
            elif bar.is_default:
                value, own.sample, limit = _default_cosine(bar.value, own.rows)
                own.worst = 1 - value
            yield Measure(
                output=self._plan.final.outputs[bar.slot].name,
                measure=bar.measure,
                value=value,
                bar=limit,
                is_default=bar.is_default,
                rows=rows,
                worst_sample=own.sample if own.worst > 0 else None,
            )
