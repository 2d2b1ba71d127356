"""Accepts any order that the source's own scores allow, in a `top_k` and in `detections`.

Runtimes break ties as they like, and round near ties either way. So where an artifact's choice is
one that the source could have made, the source's values for that choice are what is expected.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from remodeler.appliers.arrays import Operands
from remodeler.appliers.boxes import Found, Picture, as_results, pictures
from remodeler.appliers.examples import Array
from remodeler.model.plan import SubnetPlan
from remodeler.model.steps import Decoding, Detect, Step, TopK, inverse
from remodeler.verification.comparison import magnitudes

_SIGMOID_ERROR = 1e-3  # the part of the tolerance that a runtime's sigmoid may leave near 0


def detection_slots(plan: SubnetPlan) -> dict[int, Detect]:
    """In the order of their parts."""
    firsts = ((own.slot or 0, own.steps[0]) for _, own in plan.derived)
    return {slot: step for slot, step in firsts if isinstance(step, Detect)}


def in_order_of(
    got: Sequence[Array], due: Sequence[Array], plan: SubnetPlan, call: Operands, tolerance: float
) -> list[Array]:
    """What is due, ranked as the artifact has it wherever that is right too."""
    ranked = list(due)
    if not plan.derived or any(a.shape != b.shape for a, b in zip(got, due, strict=True)):
        return ranked
    for i, own in plan.derived:
        slot = own.slot or 0
        if any(isinstance(step, TopK) for step in own.steps):
            ranked[slot] = _indices(got[slot], due[slot], own.steps, i, call, tolerance)
    if slots := detection_slots(plan):
        results = _detections(
            [got[slot] for slot in slots], next(iter(slots.values())).decoding, call, tolerance
        )
        for slot, result in zip(slots, results, strict=False):
            ranked[slot] = result.reshape(due[slot].shape)
    return ranked


def _indices(
    got: Array, due: Array, steps: Sequence[Step], output: int, call: Operands, tolerance: float
) -> Array:
    at, top = next((i, step) for i, step in enumerate(steps) if isinstance(step, TopK))
    values = call.through(steps[:at], call.results[output]).astype(np.float64)
    theirs, ours = (call.through(map(inverse, steps[:at:-1]), each) for each in (got, due))
    theirs = theirs.astype(np.int64)
    is_distinct = np.diff(np.sort(theirs, top.axis), axis=top.axis).all()
    if not is_distinct or ((theirs < 0) | (theirs >= values.shape[top.axis])).any():
        return due
    chosen, best = (np.take_along_axis(values, each, top.axis) for each in (theirs, ours))
    floor = tolerance * (magnitudes(best).max(initial=0) / 10 + _SIGMOID_ERROR)
    is_right = np.isclose(chosen, best, tolerance, floor) | np.isnan(values).any(
        top.axis, keepdims=True
    )
    return call.through(steps[at + 1 :], np.where(is_right, theirs, ours))


def _detections(
    got: Sequence[Array], how: Decoding, call: Operands, tolerance: float
) -> list[Array]:
    """Nothing where the source could not have given these."""
    boxes = got[0].reshape(-1, how.limit, 4).astype(np.float64)
    is_cut = got[0].dtype.kind in "iu"  # towards 0, so each corner lay between two ends
    ends = np.stack([boxes - is_cut * (boxes <= 0), boxes + is_cut * (boxes >= 0)], 2)
    scores = got[1].reshape(-1, how.limit).astype(np.float64)
    labels, counts = got[2].reshape(-1, how.limit).astype(np.int64), got[3].reshape(-1)
    rows = []
    for row, picture in enumerate(pictures(how, call.result, call.sizes)):
        theirs = list(zip(ends[row], scores[row], labels[row], strict=True))[: int(counts[row])]
        if (found := _followed(theirs, how, picture, tolerance)) is None:
            return []
        rows.append((picture, found))
    return as_results(how, rows)


def _followed(
    theirs: Sequence[tuple[Array, float, int]], how: Decoding, picture: Picture, tolerance: float
) -> Found | None:
    """Suppresses boxes in the artifact's order, and asks at each turn whether that was allowed."""
    scores, best = picture.scores, picture.scores.max(1)
    margin = tolerance * (np.abs(best) + magnitudes(best).max(initial=0) / 10 + _SIGMOID_ERROR)
    may_be_best = scores >= (best - margin)[:, None]
    may_stay = may_be_best & (best > how.min_score - margin)[:, None]  # by candidate and class
    must_stay = best > how.min_score + margin
    found = []
    for ends, score, label in theirs:
        if not 0 <= label < how.classes:
            return None
        is_next = scores[:, label] + 2 * margin >= best.max(where=must_stay, initial=-np.inf)
        options = np.flatnonzero(may_stay[:, label] & is_next)
        if not options.size:
            return None
        corners = picture.in_frame[options]
        distances = np.abs(corners - corners.clip(*ends)).max(1)
        errors = distances + np.abs(scores[options, label] - score)
        found.append((index := int(options[errors.argmin()]), label))
        may_stay[index], must_stay[index] = False, False
        if how.iou is not None:
            overlaps, doubt = picture.overlaps(index), min(4 * tolerance, 0.1)
            rivals = slice(None) if how.across_classes else slice(label, label + 1)
            may_stay[overlaps > how.iou + doubt, rivals] = False
            may_go = (overlaps > max(how.iou - doubt, 0)) & may_be_best[:, rivals].any(1)
            must_stay &= ~may_go
    return None if len(found) < how.limit and must_stay.any() else found
