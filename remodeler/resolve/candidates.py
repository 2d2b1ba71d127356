"""Finds the axes that `detections` reads, and the outputs that take the place of those."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.dims import name_of
from remodeler.model.detections import DEFAULT_LIMIT, RESULTS, Candidates, Detections
from remodeler.model.naming import is_batch_name
from remodeler.model.signature import Shape, SubnetSignature, TensorSignature


class CandidateAxes(NamedTuple):
    batch: int | None
    candidates: int
    own: int  # of coordinates, or of classes


def candidate_axes(shape: Shape, part: Candidates) -> CandidateAxes | None:
    """None where the shape has no such axes. A batch leads, unless only the other can be one."""
    rank, axis = len(shape), -1 if part.axis is None else part.axis
    if rank not in (2, 3) or not -rank <= axis < rank:
        return None
    others = [each for each in range(rank) if each != axis % rank]
    others.sort(key=lambda each: not is_batch_name(name_of(shape[each]) or ""))
    if len(others) == 2 and shape[others[1]] == 1 and isinstance(shape[others[0]], int):
        others.sort(key=lambda each: shape[each] != 1)
    return CandidateAxes(others[0] if rank == 3 else None, others[-1], axis % rank)


def with_results(signature: SubnetSignature, detections: Detections | None) -> SubnetSignature:
    """The four results stand where the first output that they are read from stood."""
    if detections is None:
        return signature
    batch: Shape = (None,)
    for tensor in signature.outputs:
        is_boxes = detections.boxes and tensor.name == detections.boxes.output
        if (
            is_boxes
            and detections.boxes
            and (axes := candidate_axes(tensor.shape, detections.boxes))
        ):
            batch = () if axes.batch is None else (tensor.shape[axes.batch],)
    limit = detections.limit or DEFAULT_LIMIT
    kinds = ("float32", (limit, 4)), ("float32", (limit,)), ("int64", (limit,)), ("int64", ())
    results = [
        TensorSignature.model_construct(name=name, dtype=dtype, shape=(*batch, *shape))
        for name, (dtype, shape) in zip(RESULTS, kinds, strict=True)
    ]
    gone = {*detections.read, *RESULTS}
    first = next((i for i, t in enumerate(signature.outputs) if t.name in gone), 0)
    rest = [tensor for tensor in signature.outputs if tensor.name not in gone]
    return signature.model_copy(update={"outputs": (*rest[:first], *results, *rest[first:])})
