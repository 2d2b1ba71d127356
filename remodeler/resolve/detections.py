"""Resolves `detections` against the model's outputs and the image."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.model.detections import Candidates
from remodeler.model.signature import TensorSignature
from remodeler.resolve.candidates import CandidateAxes, candidate_axes
from remodeler.resolve.limits import Limits


class ResolvedCandidates(NamedTuple):
    """The `boxes` or the `scores` of the block."""

    position: int  # of the output, in the RAW signature
    inner: TensorSignature
    axes: CandidateAxes | None
    places: range | None  # those that are taken; None unless the axis is static


def resolved_candidates(limits: Limits, part: Candidates | None) -> ResolvedCandidates | None:
    """None where the model has no such output."""
    outputs = limits.scope.signature.outputs if limits.scope.signature else ()
    for position, tensor in enumerate(outputs):
        if part and tensor.name == part.output:
            inner = tensor.model_copy(update={"shape": tuple(map(limits.simplified, tensor.shape))})
            axes = candidate_axes(tensor.shape, part)
            size = inner.shape[axes.own] if axes else None
            ends = (part.take.start, part.take.stop) if part.take else (None,)
            places = range(size)[slice(*ends)] if isinstance(size, int) else None
            return ResolvedCandidates(position, inner, axes, places)
    return None
