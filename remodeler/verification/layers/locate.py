"""Runs both sides with their inner values open, after a comparison has failed."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from remodeler.appliers.arrays import expected_outputs, raw_sizes
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import sizes_text
from remodeler.dims import evaluate
from remodeler.model.errors import RemodelerError, VerificationError, cause_of
from remodeler.model.layers import Divergence, Layer
from remodeler.providers.inner_values import OUTPUT, InnerValue, Record
from remodeler.providers.onnx.taps import record_of_file
from remodeler.providers.timekeeping import off_the_clock
from remodeler.verification.layers.alignment import Alignment
from remodeler.verification.layers.diagnosis import Diagnosis
from remodeler.verification.layers.matching import Counterparts, Match, relative_error
from remodeler.verification.sampler import Sample, Sampler
from remodeler.verification.study import Study
from remodeler.verification.subjects import Artifact

# The error that one op's rounding may add, beside its largest value.
_ROUNDING = {"float32": 2**-22, "float16": 2**-11, "bfloat16": 2**-8, "quantized": 2**-7}
_LEAST = 3e-5  # runtimes approximate functions about this well
_SAMPLES_TRIED = 3
_BYTES_A_VALUE = 12  # the source's, the artifact's, and those that only the artifact has

_log = logging.getLogger(__name__)


def compare_layers(source: Path, other: Path, inputs: Mapping[str, Array]) -> tuple[Layer, ...]:
    """Each node of an ONNX file, with the other file's error before and after it."""
    theirs = Counterparts(record_of_file(other, inputs).values)
    return Alignment(record_of_file(source, inputs).values, theirs).layers()


class Mismatch(NamedTuple):
    sample: Sample
    slot: int | str  # of the output; or the name of an inner tensor of a graph
    got: Array
    due: Array


def add_first_layer(
    error: VerificationError, study: Study, artifact: Artifact, mismatch: Mismatch | None = None
) -> None:
    """Makes the error say where the mismatch begins; by default, the worst on the first samples.

    It never raises, and its time is not counted.
    """
    _log.info("looking for the first layer that differs")
    try:
        with off_the_clock():
            found = _located(study, artifact, mismatch or _worst(study.sampler, artifact))
    except Exception as failure:  # the mismatch is what matters, whatever a runtime raises here
        _log.debug("that failed", exc_info=True)
        message = f"the layer where it begins was not found: {cause_of(failure)}"
        found = Divergence(cause="unknown", message=message)
    error.divergence, error.args = found, (f"{error}\n  {found.message}",)


def _worst(sampler: Sampler, artifact: Artifact) -> Mismatch:
    runtime, found = artifact.load(), []
    for sample in islice((each for each in sampler.allowed() if not each.label), _SAMPLES_TRIED):
        due = expected_outputs(sampler.plan, sampler.outputs_of(sample), sample.sizes)
        pairs = enumerate(zip(runtime(sample.boundary), due, strict=True))
        found += [Mismatch(sample, slot, a, b) for slot, (a, b) in pairs if b.dtype.kind != "O"]
    return max(found, key=lambda each: relative_error(each.got, each.due))


def _located(study: Study, artifact: Artifact, mismatch: Mismatch) -> Divergence:
    sampler, plan = study.sampler, study.plan
    sample, slot, got, due = mismatch
    if sample.seen.noise is not None:
        raise RemodelerError("the source is random")
    _require_memory(sampler, sample)
    replay = partial(sampler.source.record, sample.inputs)
    values, ends = replay({})
    if isinstance(slot, str):
        name, end = slot, next((i for i, each in enumerate(values) if each.tensor == slot), None)
    else:
        name, end = plan.final.outputs[slot].name, ends[plan.kept[slot][0]]
    if end is None:
        raise RemodelerError("no op of the source was seen to make that output")
    theirs = Counterparts(_record_of(artifact, sampler, sample).values)
    dtypes = [value.array.dtype.name for value in (*values, *theirs.values)]
    rounding = _rounding([*dtypes, artifact.precision or ""], theirs.values)
    error = relative_error(got, due)
    aligned = Alignment([*values, InnerValue(name, OUTPUT, due, (end,))], theirs)
    opened = theirs.nearest(got)
    if opened is None or opened.error > min(error, 1) / 2 > 0:
        here = aligned.matches[-1]
        if here and here.error < error / 2:
            message = (
                f"the error is only {here.error:.2g} while the inner tensors are read, so it comes "
                "from how the runtime fuses or rewrites the graph"
            )
            return Divergence(cause="runtime", message=message, layers=aligned.layers())
    aligned.matches[-1] = opened and Match(opened.position, error, True)
    diagnosis = Diagnosis(aligned, replay, artifact.scopes, rounding, _LEAST)
    return diagnosis.divergence(names_nodes=study.is_foreign)


def _record_of(artifact: Artifact, sampler: Sampler, sample: Sample) -> Record:
    if artifact.onnx_file:
        names = (tensor.name for tensor in sampler.plan.final.inputs)
        return record_of_file(artifact.onnx_file, dict(zip(names, sample.boundary, strict=True)))
    if artifact.record is None:
        raise RemodelerError("the artifact's runtime does not show its inner tensors")
    return artifact.record(sample.boundary)


def _rounding(dtypes: list[str], theirs: Iterable[InnerValue]) -> float:
    if any("quantize" in value.op.lower() for value in theirs):
        return _ROUNDING["quantized"]
    return max(_ROUNDING.get(dtype.partition(",")[0], _ROUNDING["float32"]) for dtype in dtypes)


def _require_memory(sampler: Sampler, sample: Sample) -> None:
    raw = raw_sizes(sampler.plan, sample.sizes)
    work = next((path.work for path in sampler.paths if path.refusal is None), ())
    mebibytes = sum(w.tensors * evaluate(w.values, raw) for w in work) * _BYTES_A_VALUE / 2**20
    if mebibytes > sampler.budget.mebibytes:
        raise RemodelerError(
            f"all inner tensors at {sizes_text(sample.sizes)} need `--memory {mebibytes + 1:.0f}`"
        )
