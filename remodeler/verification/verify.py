"""Compares an artifact with the samples of its source, for any back end.

The source runs unwrapped. The plan is applied to its inputs and outputs on arrays, so that a fault
in a wrapper or in a graph edit cannot hide on both sides of the comparison.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from remodeler.appliers.arrays import Operands, expected_outputs
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import sizes_text
from remodeler.model.dtypes import is_container
from remodeler.model.errors import ContractError, VerificationError, cause_of
from remodeler.model.report import Doubt, Objection, Verification
from remodeler.model.signature import shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.providers.onnx.source import OnnxSource
from remodeler.providers.timekeeping import plain_run
from remodeler.search.printer import pin_text
from remodeler.search.runs import SPARE
from remodeler.verification.comparison import (
    Columns,
    agree,
    compare,
    has_nan,
    is_faint,
    layout_fault,
    may_be_rounding,
    tolerance_for,
)
from remodeler.verification.containers import container_fault
from remodeler.verification.decoding import Rewrite, hold_decoding, with_decoding
from remodeler.verification.inner_tensors import compare_inside
from remodeler.verification.layers.locate import Mismatch, add_first_layer
from remodeler.verification.layers.matching import relative_error
from remodeler.verification.noise import lie_apart
from remodeler.verification.objections import remaining_doubts
from remodeler.verification.padding import padded_places
from remodeler.verification.ranking import detection_slots, in_order_of
from remodeler.verification.rounding import Rounding
from remodeler.verification.sampler import Sample
from remodeler.verification.signals import find_signals
from remodeler.verification.state_feedback import Relay, StateFeedback
from remodeler.verification.study import Study, examine
from remodeler.verification.subjects import Artifact

_WIDER = 1, 5, 10  # times the default tolerance
_WIDEST = 0.25  # more is no rounding in any type

_log = logging.getLogger(__name__)


def verify_artifact(
    study: Study, artifact: Artifact, rewrite: Rewrite | None = None, relay: Relay | None = None
) -> Verification:
    """Raises `VerificationError` unless the artifact matches on every sample.

    `relay` carries states from one variant of a subnet to the next.
    """
    samples, outers = list(study.sampler.allowed()), study.plan.final.outputs
    if not samples:
        if fault := artifact.format_fault():
            raise VerificationError(f"it cannot be run here, and it is invalid: {fault}")
        return Verification(sizes=(), largest_error=0, doubts=(*study.doubts, *artifact.doubts))
    # A frozen draw would show as a difference that names no cause.
    remaining_doubts((each for each in study.doubts if each.code == "noise"), study.accepted)
    comparison = _Comparison(study, artifact, samples)
    if study.data:
        moved = study.data.hold_each(comparison.hold)
        study = replace(study, silent=[slot for slot in study.silent if slot not in moved])
    doubts, notes, error = [*study.doubts, *comparison.doubts()], [*study.notes], comparison.error
    notes += comparison.notes
    if comparison.random:
        names, twin = listing(comparison.random), _with_fixed_draws(study, rewrite)
        if twin is not None and not twin.random:
            doubts, error = [*doubts, *twin.study.doubts, *twin.doubts()], max(error, twin.error)
            notes.append(f"a second export, with its random numbers fixed, matched in {names}")
        else:
            doubts.append(comparison.of_distributions(samples))
    decoded = detection_slots(study.plan)
    unproven = [slot for slot in study.silent if slot in decoded]
    if decoded and rewrite:
        notes.append(hold_decoding(study, rewrite))
        if unproven and _matches_at_any_score(study, rewrite):
            notes.append("no input gave a box, so a second export with no `min_score` was compared")
            unproven = []
    silent = [slot for slot in study.silent if slot not in decoded]
    if silent or unproven:
        source = study.sampler.source
        if silent and artifact.onnx_file and isinstance(source, OnnxSource):
            inside = replace(study, silent=silent)
            silent, more = compare_inside(inside, source.path, artifact)
            notes += more
        silent += unproven
        if silent:
            message = (
                f"no input was found that moves {listing([outers[slot].name for slot in silent])} "
                "from empty or constant, so a wrong export could have passed; supply inputs that "
                "do with `--input`"
            )
            doubts.append(Doubt(code="no-signal", message=message))
    rolling = StateFeedback(
        study.sampler, comparison.runtime, comparison.hold, study.tolerance, artifact.precision
    )
    rolling.roll({} if relay is None else relay)
    doubts, notes = [*doubts, *rolling.doubts], [*notes, *rolling.notes]
    sizes = {tuple(sample.sizes.items()): sample.sizes for sample in samples}
    return Verification(
        sizes=tuple(sizes.values()),
        largest_error=error,
        notes=(*notes, *artifact.verify_more()),
        stand_in=artifact.stand_in,
        doubts=remaining_doubts([*doubts, *artifact.doubts], study.accepted),
        runtime=artifact.runtime,
        data_samples=study.data.count if study.data else 0,
    )


def _with_fixed_draws(study: Study, rewrite: Rewrite | None) -> _Comparison | None:
    """Runtimes cannot be made to draw what the source does, so both sides draw a fixed number."""
    with TemporaryDirectory(prefix="remodeler-", ignore_cleanup_errors=True) as folder:
        twin = rewrite and study.sampler.source.with_fixed_draws(Path(folder))
        if not (rewrite and twin):
            return None
        budget, accepted = study.sampler.budget, study.accepted
        again = examine(study.plan, twin, budget, study.tolerance, accepted=accepted)
        return _Comparison(
            again, rewrite(twin, study.plan, Path(folder)), list(again.sampler.allowed())
        )


def _matches_at_any_score(study: Study, rewrite: Rewrite) -> bool:
    """Where no box passes `min_score`, the best of the rest show the model. False if none moves."""
    slots = detection_slots(study.plan)
    how = next(iter(slots.values())).decoding
    sampler = copy(study.sampler)
    sampler.samples = list(sampler.samples)
    sampler.plan = with_decoding(study.plan, replace(how, min_score=-inf))
    if not slots.keys().isdisjoint(find_signals(sampler)):
        return False
    with TemporaryDirectory(prefix="remodeler-", ignore_cleanup_errors=True) as folder:
        artifact = rewrite(sampler.source, sampler.plan, Path(folder))
        _Comparison(replace(study, sampler=sampler), artifact, list(sampler.allowed()))
    return True


def _plainest_first(sample: Sample) -> tuple[bool, bool]:
    """The first fault is told: one on usual values, and with a known cause, if there is such."""
    return sample.label is not None, sample.advice is None


def _answers(sample: Sample) -> list[object]:
    return [read for read in sample.seen.reads.items() if isinstance(read[1], bool)]


def _told(sample: Sample, fault: str) -> str:
    label = f"with {sample.label}, " if sample.label else ""
    return f"{label}at {sizes_text(sample.sizes)}, {fault}"


class _Comparison:
    def __init__(self, study: Study, artifact: Artifact, samples: Sequence[Sample]) -> None:
        self.study, self.plan, self._artifact = study, study.plan, artifact
        self.runtime = plain_run()(artifact.load())
        self.error, self._tolerance = 0.0, study.tolerance
        self._wider: list[float] = []  # tolerances to try, if the fault may be rounding
        self.notes: dict[str, None] = {}
        self._differing: Mismatch | None = None
        self.random: dict[str, None] = {}
        self._frozen: dict[str, bool] = {}  # by random output: whether the artifact never varied
        self._shown: set[str] = set()  # the outputs that agreed with no allowance
        self._excused: set[str] = set()
        self._columns = [
            Columns(axis for axis, dim in enumerate(t.shape) if isinstance(dim, int) and dim > 1)
            for t in self.plan.final.outputs
        ]
        for sample in samples:
            if sample.label is None and sample.seen.outputs:
                with suppress(VerificationError):  # `hold` tells it
                    self._learn_columns(sample)
        for sample in (samples[0], *sorted(samples[1:], key=_plainest_first)):
            self.hold(sample)

    def _learn_columns(self, sample: Sample) -> None:
        due, outers = self._due(sample, sample.seen.outputs), self.plan.final.outputs
        for columns, array, outer in zip(self._columns, due, outers, strict=True):
            if layout_fault(outer, array, sample.sizes, with_dtype=False) is None:
                columns.learn(array)

    def hold(self, sample: Sample) -> None:
        if fault := self._fault(sample):
            differing = self._differing
            advice = sample.advice or self._artifact.advice or self._tried_edit(sample)
            error = VerificationError("; ".join(filter(None, [_told(sample, fault), advice])))
            if differing:
                add_first_layer(error, self.study, self._artifact, differing)
            raise error

    def _tried_edit(self, failed: Sample) -> str | None:
        """A tolerance with which every sample passes, or a pin that leaves only such samples."""
        sampler, wider = self.study.sampler, self._wider
        base, samples = sampler.base, list(sampler.allowed())
        for tolerance in wider:
            if self._all_pass([failed, *samples], tolerance):
                return f"if that is rounding, `--tolerance {tolerance:g}` allows it"
        if wider and self._all_pass([failed], wider[-1]):
            return None  # a pin would only leave fewer values to be rounded
        moved = [name for name in sampler.dynamic if failed.sizes[name] != base[name]]
        if moved:
            for names in [*([name] for name in moved), moved, sampler.dynamic]:
                pins = {name: base[name] for name in names}
                left = [each for each in samples if pins.items() <= each.sizes.items()]
                if left and self._all_pass(left, self.study.tolerance):
                    return f"{pin_text(self.plan, pins)} pins it to sizes at which it is right"
        return None

    def _all_pass(self, samples: Sequence[Sample], tolerance: float | None) -> bool:
        self._tolerance = tolerance
        return not any(map(self._fault, samples))

    def doubts(self) -> Iterator[Doubt]:
        if names := sorted(self._excused - self._shown):
            message = (
                f"in every sample, most of {listing(names)} is lost in rounding or ties, so a "
                "wrong export could have passed; supply real inputs with `--input`"
            )
            yield Doubt(code="rounding", message=message)
        if names := [name for name, is_frozen in self._frozen.items() if is_frozen]:
            message = f"{listing(names)} is random in the source, but the same in each run here"
            yield Objection(code="noise", message=message)

    def of_distributions(self, samples: Sequence[Sample]) -> Doubt:
        """For noise that cannot be fixed. A few draws show only a gross difference."""
        sampler, outers = self.study.sampler, self.plan.final.outputs
        where = next(filter(None, (sample.seen.noise for sample in samples)), None)
        cheap = [each for each in samples if sampler.can_afford(each.sizes, SPARE)]
        slots = [slot for slot, outer in enumerate(outers) if outer.name in self.random]

        def draw(sample: Sample, is_source: bool) -> list[Array]:
            arrays = self._drawn(sample, is_source)
            return [arrays[slot] for slot in slots]

        for sample in cheap:
            apart = lie_apart(partial(draw, sample, True), partial(draw, sample, False))
            if (slot := next(compress(slots, apart), None)) is not None:
                told = f"every draw of {quoted(outers[slot].name)} is far from the source's draws"
                return Objection(code="noise", message=_told(sample, told), where=where)
        names = listing(self.random)
        message = f"the source is random, so {names} could only be compared by a few draws"
        return Doubt(code="noise", message=message, where=where)

    def _drawn(self, sample: Sample, is_source: bool) -> list[Array]:
        if is_source:
            return self._due(sample, self.study.sampler.source.run(sample.inputs))
        return list(self.runtime(sample.boundary))

    def _due(self, sample: Sample, results: list[Array]) -> list[Array]:
        for i, own in self.plan.kept:
            if results[i].ndim != len(own.inner.shape):
                shapes = shape_text(results[i].shape), shape_text(own.inner.shape)
                told = f"has shape {shapes[0]} in the source, where its signature has {shapes[1]}"
                raise VerificationError(f"output {quoted(own.inner.name)} {told}")
        try:
            return expected_outputs(self.plan, results, sample.sizes, sample.inputs)
        except ContractError as error:
            raise VerificationError(str(error)) from None

    def _fault(self, sample: Sample) -> str | None:
        sampler, outers = self.study.sampler, self.plan.final.outputs
        _log.debug("comparing at %s", sizes_text(sample.sizes))
        self._differing = None
        try:
            due = self._due(sample, results := sampler.outputs_of(sample))
        except VerificationError as error:
            return str(error)
        try:
            outputs = self.runtime(sample.boundary)
        except Exception as error:  # each runtime has errors of its own
            names = listing([tensor.name for tensor in outers])
            return f"the source gives {names}, but the artifact fails: {cause_of(error)}"
        rounding, self._has_nan = Rounding(sampler, sample, due), any(map(has_nan, due))
        if self.plan.derived:
            dtypes = [t.dtype for t in (*self.plan.raw.inputs, *self.plan.raw.outputs)]
            tolerance = self._tolerance or tolerance_for([*dtypes, self._artifact.precision or ""])
            call = Operands(sample.sizes, sample.inputs, results)
            due = in_order_of(outputs, due, self.plan, call, tolerance)
        # All outputs share these further runs.
        self._again = cache(lambda is_source, turn: self._drawn(sample, is_source))
        for slot, (outer, got) in enumerate(zip(outers, outputs, strict=True)):
            if is_container(outer.dtype):
                fault = container_fault(got.item(), due[slot].item(), self._tolerance)
            elif not (fault := layout_fault(outer, got, sample.sizes)):
                fault = self._mismatch(sample, slot, got, due[slot], rounding)
            if fault:
                if got.dtype.kind != "O" and relative_error(got, due[slot]):
                    self._differing = Mismatch(sample, slot, got, due[slot])
                return f"output {quoted(outer.name)} {fault}"
        return None

    def _mismatch(
        self, sample: Sample, slot: int, got: Array, due: Array, rounding: Rounding
    ) -> str | None:
        name = self.plan.final.outputs[slot].name
        dtypes = [got.dtype.name, due.dtype.name, *(t.dtype for t in self.plan.raw.inputs)]
        dtypes += filter(None, [self._artifact.precision])
        tolerance = self._tolerance or tolerance_for(dtypes)
        if got.shape != due.shape:
            fault = f"has shape {shape_text(got.shape)}, and the source's {shape_text(due.shape)}"
            return None if self._is_random(sample, slot, got, due) else fault
        if has_nan(due):  # the source has no answer there
            due = np.where(np.isnan(due), got, due).astype(due.dtype)
        judge = partial(compare, got, due, tolerance, shares=self._columns[slot].shares())
        strict = found = judge(saturates=False)
        if strict.fault and self._is_random(sample, slot, got, due):
            return None
        if found.fault and sample.seen.saturates:
            found = judge()
        if found.fault and self._has_free_padding(sample, dtypes):
            is_free = padded_places(self.plan, self.study.sampler.masks, sample.inputs, slot, got)
            due = np.where(is_free & np.isfinite(got), got, due).astype(due.dtype)
            judge = partial(compare, got, due, tolerance, shares=self._columns[slot].shares())
            if not (found := judge(saturates=sample.seen.saturates)).fault:
                note = f"{quoted(name)} has other values than the source's at padded places"
                self.notes[note] = None
                return None
        is_shown = not found.fault and not is_faint(due, tolerance)
        for turn, slack in enumerate(rounding.slacks(slot) if found.fault else ()):
            found = judge(saturates=sample.seen.saturates, slack=slack)
            if not found.fault or (turn and 2 * found.wrong > strict.wrong > 4):
                break
        if due.size:
            is_shown |= strict.wrong <= 0.9 * due.size
            (self._shown if is_shown else self._excused).add(name)
        if sample.label is None:
            self.error = max(self.error, found.largest)
        if found.fault and may_be_rounding(got, due):
            steps = (round(times * tolerance_for(dtypes), 8) for times in _WIDER)
            self._wider = [step for step in steps if tolerance < step <= _WIDEST]
        return found.fault

    def _has_free_padding(self, sample: Sample, dtypes: Sequence[str]) -> bool:
        """Attention with nothing to attend to gives zeros in one library and a mean in another,
        and in 16 bits only what rounding leaves. Any other export must give what its source does.
        """
        is_narrow = tolerance_for(dtypes) > tolerance_for(["float32"])
        if sample.label is None or not (self.study.is_foreign or is_narrow or self._has_nan):
            return False
        # A branch that the source takes for such padding alone says what belongs there.
        usual = (each for each in self.study.sampler.samples if each.label is None)
        return _answers(sample) in map(_answers, usual)

    def _is_random(self, sample: Sample, slot: int, got: Array, due: Array) -> bool:
        """Whether the source disagrees with itself in the very way that the artifact does."""
        outer = self.plan.final.outputs[slot]
        if sample.seen.noise is None or (got.shape != due.shape and None not in outer.shape):
            return False
        runs = (self._again(True, turn)[slot] for turn in range(4))
        if outer.name in self.random or any(not agree([again], [due]) for again in runs):
            self.random[outer.name] = None
            if self._frozen.get(outer.name, True) and not self._artifact.stand_in:
                self._frozen[outer.name] = agree([self._again(False, 0)[slot]], [got])
            return True
        return False
