"""Measures a lossy artifact against the model, and says whether it meets its bars."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from remodeler.appliers.examples import Array
from remodeler.model.dtypes import FLOATS
from remodeler.model.errors import CannotCompare, VerificationError, cause_of
from remodeler.model.measurement import Measure, Measurement
from remodeler.model.report import Doubt
from remodeler.model.spelling import counted, listing, quoted
from remodeler.verification.comparison import agree, layout_fault
from remodeler.verification.measured.data import Data, made_up_name, run_model, usual_samples
from remodeler.verification.measured.measures import Spread, is_as_finite
from remodeler.verification.measured.streams import Stream, play
from remodeler.verification.measured.tally import Tally, bars_of, spreads_of
from remodeler.verification.sampler import Sampler
from remodeler.verification.subjects import Runtime

_FEW = 8  # judging samples
_TIMED_ROUNDS, _TIMED_SECONDS = 20, 1.0
_SLOWER = 1.1
_SILENT = 1e-3
_HARDLY_SMALLER, _TINY_BYTES = 0.9, 2**17
_SHOWN = 6

_log = logging.getLogger(__name__)


class Missed(VerificationError):
    """The artifact runs, and is too far from the model."""


def measures_text(measures: Iterable[Measure]) -> str:
    """A line for each of the misses, the worst first."""
    missed = sorted((each for each in measures if not each.holds), key=lambda each: -each.use)
    more = [f"and {len(missed) - _SHOWN} more"] if len(missed) > _SHOWN else []
    return "".join(f"\n  {line}" for line in (*missed[:_SHOWN], *more))


class Judge:
    def __init__(self, sampler: Sampler, data: Data, precision: str) -> None:
        self._sampler, self._data, self._precision = sampler, data, precision
        self.model: Runtime = partial(run_model, sampler)
        self.doubts: list[Doubt] = []
        random = self._random_outputs()
        if random:
            told = f"the model is random, so {listing(random)} cannot be measured"
            if precision != "float16" or not sampler.plan.accept.keys().isdisjoint(random):
                raise CannotCompare(f"{told}; set its noise to 0, or pass the noise as an input")
            self.doubts.append(Doubt(code="noise", message=f"{told} in float16"))
        if silent := [] if data.is_real else self._silent_outputs():
            told = f"{listing(silent)} stayed near 0 on made-up inputs, so {precision} was not"
            self.doubts.append(Doubt(code="no-signal", message=f"{told} measured; give it `data`"))
        self.bars = bars_of(sampler.plan, precision, [*random, *silent])

    def _silent_outputs(self) -> list[str]:
        """A detector finds nothing in noise, and what is left of its scores is rounding."""
        plan = self._sampler.plan
        names = {
            slot: tensor.name
            for slot, tensor in enumerate(plan.final.outputs)
            if tensor.dtype in FLOATS and tensor.name not in plan.accept
        }
        for sample in usual_samples(self._sampler):
            if names:
                due = self.model(sample.boundary)
                names = {slot: names[slot] for slot in names if (abs(due[slot]) < _SILENT).all()}
        return list(names.values())

    def _random_outputs(self) -> list[str]:
        sampler = self._sampler
        if not any(sample.seen.noise for sample in sampler.samples):
            return []
        first = next(play(self._data.streams[0], sampler.contract, self.model))
        pairs = zip(
            sampler.plan.final.outputs, first.outputs, self.model(first.inputs), strict=True
        )
        return [tensor.name for tensor, a, b in pairs if not agree([a], [b])]

    def measure(self, runtime: Runtime, streams: Sequence[Stream]) -> Measurement:
        """Raises `Missed` unless it meets every bar on these streams."""
        sampler, plan = self._sampler, self._sampler.plan
        if self._data.is_real:
            for sample in usual_samples(sampler):
                try:
                    got = runtime(sample.boundary)
                except Exception as error:  # each runtime has errors of its own
                    told = f"it fails on {made_up_name(sample)}: {cause_of(error)}"
                    raise VerificationError(told) from error
                self._hold(made_up_name(sample), sample.boundary, got, self.model(sample.boundary))
        tally, spreads, longest = Tally(plan, self.bars), spreads_of(plan, self.bars), 1
        for stream in streams:
            sides = (play(stream, sampler.contract, side) for side in (runtime, self.model))
            for ours, theirs in zip(*sides, strict=False):
                self._hold(ours.name, ours.inputs, ours.outputs, theirs.outputs)
                tally.add(ours.name, ours.outputs, theirs.outputs)
                for slot, spread in spreads.items():
                    spread.add(ours.outputs[slot], theirs.outputs[slot])
                longest = max(longest, ours.place)
        measures, count = tuple(tally.measures()), sum(stream.count for stream in streams)
        if missed := measures_text(measures):
            raise Missed(f"in {self._precision}, on {counted(count, 'sample')}, it misses:{missed}")
        for message in self._unshown(measures, spreads):
            self.doubts.append(Doubt(code="no-signal", message=message))
        return Measurement(
            precision=self._precision,
            measures=measures,
            samples=count,
            made_up=not self._data.is_real,
            longest_run=longest,
        )

    def _unshown(self, measures: Sequence[Measure], spreads: Mapping[int, Spread]) -> Iterator[str]:
        """Where a bad file would have met the bars too."""
        names = [tensor.name for tensor in self._sampler.plan.final.outputs]
        advice = f"so {self._precision} was not measured; give it `data` on which it is not"
        for each in measures:
            if each.rows == 0:
                yield f"{quoted(each.output)} was empty on every judging sample, {advice}"
        if spreads and all(each.is_constant for each in spreads.values()):
            yield f"every output was constant on the judging samples, {advice}"
            return
        defaults = sorted({bar.slot for bar in self.bars if bar.is_default} & spreads.keys())
        if drowned := [names[slot] for slot in defaults if spreads[slot].is_drowned]:
            yield (
                f"in much of {listing(drowned)}, the error is about as large as the differences "
                "between the samples, which the default bars do not see; give it `data` that "
                "varies more, or state what is good enough in `accept`"
            )

    def _hold(
        self, name: str, inputs: Sequence[Array], got: Sequence[Array], due: Sequence[Array]
    ) -> None:
        sizes = self._sampler.contract.read([array.shape for array in inputs])
        for tensor, ours, theirs in zip(self._sampler.plan.final.outputs, got, due, strict=True):
            where = f"on {name}, output {quoted(tensor.name)}"
            if fault := layout_fault(tensor, ours, sizes):
                raise VerificationError(f"{where} {fault}")
            if not is_as_finite(ours, theirs):
                raise Missed(f"{where} is not finite, and the model's is")

    def time_ratio(self, runtime: Runtime, exact: Runtime, streams: Sequence[Stream]) -> float:
        """By turns, and by the best time of each, since other programs only ever add to one."""
        turns = (turn for each in streams for turn in play(each, self._sampler.contract, exact))
        calls = [turn.inputs for turn in islice(turns, 3)]
        times: list[list[float]] = [[], []]
        while len(times[0]) < (_TIMED_ROUNDS if sum(map(sum, times)) < _TIMED_SECONDS else 2):
            for side, own in zip((runtime, exact), times, strict=True):
                began = time.perf_counter()
                for inputs in calls:
                    side(inputs)
                own.append(time.perf_counter() - began)
        return float(f"{min(times[0]) / min(times[1]):.2g}")


def warn_of(name: str, found: Measurement) -> None:
    for warning in _weaknesses(found):
        _log.warning("%s: %s", name, warning)
    if found.time_ratio and found.time_ratio > _SLOWER:
        message = "%s is slower than in float32 on this CPU: a call takes %gx the time"
        _log.warning(message, name, found.time_ratio, extra={"varies": True})


def _weaknesses(found: Measurement) -> Iterator[str]:
    size, before = found.size or 0, found.float32_size or 0
    if before > _TINY_BYTES and size > _HARDLY_SMALLER * before:
        yield f"it has {size / before:.2f}x the size of float32, since few weights could be narrow"
    if found.samples < _FEW and not found.made_up:
        yield (
            f"only {counted(found.samples, 'sample')} judged it, and fewer than {_FEW} say little; "
            f"give it {4 * _FEW} files of `data` or more"
        )
        return
    for each in found.measures:
        if each.rows is not None and each.bar < 1 and not found.made_up:
            needed = round(1 / (1 - each.bar))
            if each.rows < needed:
                yield (
                    f"a {each.measure} of {each.bar:g} takes {needed} rows to show, and "
                    f"{quoted(each.output)} had {each.rows}; give it more `data`"
                )
