"""Finds a source's masks by runs, and the places of an output that a mask marks as padding."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.appliers.masks import MASKED_SCORE, Mask
from remodeler.dims import symbols_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import Shape
from remodeler.verification.comparison import agree, is_float


def tried_mask(
    mask: Mask, example: Array, array: Array, run: Callable[[Array], list[Array] | None]
) -> Mask:
    """Floats of one value do not show whether they are added to scores. If they are, all very
    negative numbers have the same effect, and it is not that of 0 or 1.
    """
    if not is_float(example) or (example != example.flat[0]).any():
        return mask
    added = mask._replace(kept=0, padding=-np.inf, is_sure=True)
    is_padded = np.indices(array.shape, sparse=True)[mask.axis] > 0
    is_padded = np.broadcast_to(is_padded, array.shape)
    hard, mild, *others = (
        run(np.where(is_padded, number, 0).astype(array.dtype))
        for number in (-np.inf, MASKED_SCORE, 0, 1)
    )
    if not (hard and mild and agree(hard, mild)) or any(o and agree(hard, o) for o in others):
        return mask
    return added


def padded_places(
    plan: SubnetPlan, masks: Mapping[int, Mask], inputs: Sequence[Array], slot: int, output: Array
) -> Array:
    """Where an output is of a padded token or an empty row. `masks` are by input of the model."""
    found = np.zeros(output.shape, bool)
    for i, mask in masks.items():
        dims, is_padded = plan.inputs[i].inner.shape, mask.is_padded(inputs[i])
        own = plan.final.outputs[slot].shape
        batch = _axis_like(dims[:1], own) if mask.axis else None
        others = (a for a in range(is_padded.ndim) if a != mask.axis and (a or batch is None))
        rows = is_padded.all(tuple(others)).reshape(-1, is_padded.shape[mask.axis])
        if batch is not None and output.shape[batch] != len(rows):
            continue
        grids = np.indices(output.shape, sparse=True)
        row = 0 if batch is None else grids[batch]
        found |= np.asarray(rows.all(1))[row]
        place = _axis_like(dims[mask.axis :][:1], own, batch)
        if place is not None and (past := rows.shape[1] - output.shape[place]) >= 0:
            found |= rows[row, grids[place] + past]
    return found


def _axis_like(dims: Shape, shape: Shape, taken: int | None = None) -> int | None:
    """The first axis of that size; or else of a part of it, as `SEQ` is of `PAST + SEQ`."""
    (dim,), axes = dims, [axis for axis in range(len(shape)) if axis != taken]
    equal = (axis for axis in axes if shape[axis] == dim)
    parts = (axis for axis in axes if set() < symbols_of(shape[axis]) <= symbols_of(dim))
    return next(equal, next(parts, None))
