"""Gives each output its bars, and gathers the measures over many calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from remodeler.appliers.examples import Array
from remodeler.model.dtypes import FLOATS, is_container
from remodeler.model.errors import CannotCompare
from remodeler.model.measurement import Measure
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.verification.comparison import magnitudes
from remodeler.verification.measured import measures
from remodeler.verification.measured.measures import Share

# A cosine is blind to scale, so a default has `max_error` too, as a share of the largest value.
DEFAULTS = {
    "float16": {"cosine": 0.999, "max_error": 0.05, "top1": 0.99, "matched": 0.95},
    "int8": {"cosine": 0.99, "max_error": 0.2, "top1": 0.95, "matched": 0.8},
    "int4": {"cosine": 0.9, "max_error": 0.4, "top1": 0.8, "matched": 0.7},
}


_SIGNALS = ("uint8", "int8", "int16")  # floats that `dtype` made pixels or sound of


class Bar(NamedTuple):
    slot: int
    measure: str
    value: float
    is_default: bool


def bars_of(plan: SubnetPlan, precision: str, left_out: Collection[str] = ()) -> list[Bar]:
    bars, states = list[Bar](), set(plan.final.states.values())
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
            continue
        if tensor.dtype not in FLOATS:
            is_signal = plan.kept[slot][1].inner.dtype in FLOATS and tensor.dtype in _SIGNALS
            names = ["max_error"] if is_signal else ["top1"]
        elif tensor.name in states or tensor.shape[-1:] in ((), (1,)):
            names = ["max_error"]
        else:
            names = ["cosine", "max_error"]
        bars += [Bar(slot, name, DEFAULTS[precision][name], is_default=True) for name in names]
    return bars


@dataclass
class _Sum:
    worst: float = -inf  # the loss of the worst call, which is 0 where it is exact
    sample: str | None = None
    hits: int = 0
    total: int = 0


class Tally:
    def __init__(self, plan: SubnetPlan, bars: Sequence[Bar]) -> None:
        self._plan, self._sums = plan, {bar: _Sum() for bar in bars}
        self._slots = sorted({bar.slot for bar in bars})
        self._scales: dict[int, float] = defaultdict(float)
        self.noise: dict[str, float] = defaultdict(float)  # by output, summed over the calls

    def add(self, sample: str, got: Sequence[Array], due: Sequence[Array]) -> None:
        for slot in self._slots:
            self.noise[self._plan.final.outputs[slot].name] += measures.noise(got[slot], due[slot])
        for bar, own in self._sums.items():
            pair = got[bar.slot], due[bar.slot]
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
            if loss > own.worst:
                own.worst, own.sample = loss, sample

    def _share(self, bar: Bar, got: Sequence[Array], due: Sequence[Array]) -> Share:
        return measures.top1(got[bar.slot], due[bar.slot])

    def measures(self) -> Iterator[Measure]:
        for bar, own in self._sums.items():
            value, limit, rows = 1 - own.worst, bar.value, None
            if bar.measure == "max_error":
                value = own.worst
                if bar.is_default:
                    limit = float(f"{bar.value * self._scales[bar.slot]:.3g}")
            elif bar.measure != "cosine":
                value, rows = own.hits / own.total if own.total else 1, own.total
            yield Measure(
                output=self._plan.final.outputs[bar.slot].name,
                measure=bar.measure,
                value=value,
                bar=limit,
                is_default=bar.is_default,
                rows=rows,
                worst_sample=own.sample if own.worst > 0 else None,
            )
