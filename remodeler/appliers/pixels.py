"""Resizes arrays by one whole matrix for each side, which no other applier does."""

from __future__ import annotations

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.dims import Sizes, evaluate
from remodeler.model.steps import Resize


def resized(step: Resize, array: Array, sizes: Sizes) -> Array:
    values = array
    for axis, side in reversed(list(enumerate(step.sides, len(step.before)))):
        scaled, offset, size = (evaluate(dim, sizes) for dim in side[1:])
        source, places = values.shape[axis], np.arange(size) + offset
        if step.filter == "nearest":
            nearest = (2 * places + int(step.antialias)) * source // (2 * scaled)
            values = values.take(nearest, axis, mode="clip").astype(np.float64)
        else:
            matrix = _matrix(step, (places + 0.5) * source / scaled, source, scaled)
            values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
        np.moveaxis(values, axis, 0)[(places < 0) | (places >= scaled)] = step.fill or 0
        if step.limits and (step.antialias or axis == len(step.before)):
            values = values.clip(*step.limits)
    return values.astype(step.target)


def _matrix(step: Resize, centres: Array, source: int, scaled: int) -> Array:
    """Pillow leaves out what lies past the frame's edge, and OpenCV repeats the edge."""
    margin = 0 if step.antialias else step.radius
    pixels = np.arange(-margin, source + margin)
    x = np.abs(pixels + 0.5 - centres.clip(0, source)[:, None])
    if step.antialias:
        x /= max(source / scaled, 1)
    if step.filter == "bilinear":
        weights = np.maximum(1 - x, 0)
    else:
        a = step.sharpness
        near, far = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
        weights = np.select([x < 1, x < 2], [near, far])
    starts = [0, *range(margin + 1, margin + source)]
    return np.asarray(np.add.reduceat(weights, starts, 1) / weights.sum(1, keepdims=True))
