"""Decodes a detector's outputs on arrays, one picture and one box at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.dims import Sizes, evaluate
from remodeler.model.steps import Decoding, Operand


class Picture(NamedTuple):
    """The candidates of one picture."""

    corners: Array  # as the model has them
    in_frame: Array
    scores: Array  # for each class

    def overlaps(self, index: int) -> Array:
        """The IoU of each candidate with this one."""
        ends = self.corners.reshape(-1, 2, 2)
        low, high = ends.min(1), ends.max(1)
        with np.errstate(all="ignore"):
            shared = (np.minimum(high, high[index]) - np.maximum(low, low[index])).clip(0).prod(1)
            areas = (high - low).prod(1)
            return np.array(np.nan_to_num(shared / (areas + areas[index] - shared)))


Found = Sequence[tuple[int, int]]  # the index and the class of each box, best first


def pictures(how: Decoding, read: Callable[[Operand], Array], sizes: Sizes) -> Iterator[Picture]:
    scores = read(how.scores) * (read(how.objectness) if how.objectness else 1)
    boxes = read(how.boxes).astype(np.float64)
    first, second = boxes[..., :2], boxes[..., 2:]
    if how.format != "xyxy":
        first = first - second / 2 if how.format == "cxcywh" else first
        second = first + second
    corners = np.concatenate([first, second], -1)
    in_frame = corners.copy()
    for axis, side in enumerate(reversed(how.sides)):
        source, scaled, offset, size = (evaluate(dim, sizes) for dim in side)
        pixels = corners[..., axis::2] * (size if how.is_relative else 1)
        in_frame[..., axis::2] = ((pixels + offset) * source / scaled).clip(0, source)
    return map(Picture, corners, in_frame, scores)


def best_boxes(how: Decoding, picture: Picture) -> Found:
    best, labels = picture.scores.max(1), picture.scores.argmax(1)
    is_left, found = best > np.float32(how.min_score), list[tuple[int, int]]()
    for index in np.argsort(-best, kind="stable")[: is_left.sum()]:
        if is_left[index] and len(found) < how.limit:
            found.append((index, labels[index]))
            if how.iou is not None:
                are_rivals = (labels == labels[index]) | how.across_classes
                is_left &= ~(are_rivals & (picture.overlaps(index) > how.iou))
    return found


def as_results(how: Decoding, rows: Iterable[tuple[Picture, Found]]) -> list[Array]:
    """The boxes, the scores, the labels and the count."""
    listed = list(rows)
    places = len(listed), how.limit
    boxes, scores = np.zeros((*places, 4), np.float32), np.zeros(places, np.float32)
    labels = np.zeros(places, np.int64)
    for row, (picture, found) in enumerate(listed):
        for place, (index, label) in enumerate(found):
            boxes[row, place], labels[row, place] = picture.in_frame[index], label
            scores[row, place] = picture.scores[index, label]
    return [boxes, scores, labels, np.array([len(found) for _, found in listed], np.int64)]
