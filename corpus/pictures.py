"""Photographs, and what callers do around a vision model with Pillow, OpenCV and NumPy.

It shares no code with the product, and is written from the manual.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

_PILLOW = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
}
_OPENCV = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}


class Placement(NamedTuple):
    """Each is a height and a width."""

    frame: Sequence[int]
    scaled: Sequence[int]
    corner: Sequence[int]  # of the model's window, in the scaled frame
    size: Sequence[int]


def photographs(sizes: Sequence[tuple[int, int]]) -> Iterator[Any]:
    """scikit-learn's two, in turn, as RGB bytes: cut to each size, or enlarged where too small."""
    from sklearn.datasets import load_sample_images

    images = load_sample_images().images
    for i, (height, width) in enumerate(sizes):
        photo = Image.fromarray(images[i % 2])
        if (factor := max(height / photo.height, width / photo.width)) > 1:
            size = int(photo.width * factor) + 1, int(photo.height * factor) + 1
            photo = photo.resize(size, Image.Resampling.LANCZOS)
        left, top = (photo.width - width) // 2, (photo.height - height) // 2
        yield np.array(photo.crop((left, top, left + width, top + height)))


def placement(frame: Sequence[int], size: Sequence[int], resize: dict[str, Any]) -> Placement:
    (rows, columns), (height, width) = frame, size
    if resize["fit"] == "stretch":
        return Placement(frame, size, (0, 0), size)
    if resize["fit"] == "crop":
        height, width = (resize.get("shortest", side) for side in size)
        is_wide = height * columns >= width * rows
        scaled = (height, height * columns // rows) if is_wide else (width * rows // columns, width)
        return Placement(
            frame, scaled, [(a - b) // 2 for a, b in zip(scaled, size, strict=True)], size
        )
    if height * columns >= width * rows:
        scaled = max(round(rows * width / columns), 1), width
    else:
        scaled = height, max(round(columns * height / rows), 1)
    margins = [(b - a) // 2 for a, b in zip(scaled, size, strict=True)]
    corner = [0, 0] if resize.get("align") == "top_left" else [-each for each in margins]
    return Placement(frame, scaled, corner, size)


def resized(
    frame: Any, size: Sequence[int], resize: dict[str, Any], in_floats: bool = False
) -> Any:
    """A frame whose height and width come first, by the library's code for bytes or for floats."""
    _, scaled, corner, _ = placement(frame.shape[:2], size, resize)
    filter, antialias = resize.get("filter", "bilinear"), resize.get("antialias", True)
    if in_floats:
        whole = _in_floats(frame, scaled, filter, antialias)
    elif antialias:
        whole = np.array(Image.fromarray(frame).resize((scaled[1], scaled[0]), _PILLOW[filter]))
    else:
        whole = cv2.resize(frame, (scaled[1], scaled[0]), interpolation=_OPENCV[filter])
    top, left = corner
    if resize["fit"] != "pad":
        return whole[top : top + size[0], left : left + size[1]]
    canvas = np.full((*size, *frame.shape[2:]), resize.get("fill", 0), whole.dtype)
    canvas[-top : scaled[0] - top, -left : scaled[1] - left] = whole
    return canvas


def _in_floats(frame: Any, scaled: Sequence[int], filter: str, antialias: bool) -> Any:
    if filter == "nearest":  # in whole numbers, where both libraries round a tie by chance
        rows, columns = (
            (2 * np.arange(new) + antialias) * old // (2 * new)
            for old, new in zip(frame.shape, scaled, strict=False)
        )
        return frame[rows][:, columns].astype(float)
    is_short = frame.dtype.kind in "iu" and frame.itemsize < 4
    ends = (np.iinfo(frame.dtype).min, np.iinfo(frame.dtype).max) if is_short else (-np.inf, np.inf)
    result = np.zeros((*scaled, *frame.shape[2:]))
    for channel in np.ndindex(frame.shape[2:]):
        plane = frame[:, :, *channel].astype(np.float32)
        if antialias:
            for shape in ((scaled[1], frame.shape[0]), (scaled[1], scaled[0])):
                plane = np.array(Image.fromarray(plane).resize(shape, _PILLOW[filter])).clip(*ends)
        else:
            plane = cv2.resize(plane, (scaled[1], scaled[0]), interpolation=_OPENCV[filter])
        result[:, :, *channel] = plane.clip(*ends)
    return result


def boxes_of(boxes: Any, scores: Any, how: dict[str, Any], where: Placement | None) -> list[Any]:
    """The four results of `detections`, from one picture's [N, 4] boxes and [N, C] scores."""
    best = scores.max(1)
    order = np.flatnonzero(best > how.get("min_score", -np.inf))
    order = order[np.argsort(-best[order], kind="stable")]
    best, labels, (x, y, a, b) = best[order], scores[order].argmax(1), boxes[order].T
    ends = {
        "xyxy": (x, y, a, b),
        "xywh": (x, y, x + a, y + b),
        "cxcywh": (x - a / 2, y - b / 2, x + a / 2, y + b / 2),
    }
    corners = np.stack(ends[how["boxes"]["format"]], 1)
    low, high = (pick(corners[:, :2], corners[:, 2:]) for pick in (np.minimum, np.maximum))
    areas, limit = (high - low).prod(1), how.get("limit", 100)
    kept: list[int] = []
    left = np.arange(len(order))
    while left.size and len(kept) < limit:
        first, left = left[0], left[1:]
        kept.append(first)
        if "iou" in how:
            sides = np.minimum(high[left], high[first]) - np.maximum(low[left], low[first])
            shared = sides.clip(0).prod(1)
            overlaps = shared > how["iou"] * (areas[left] + areas[first] - shared)
            is_rival = (labels[left] == labels[first]) | how.get("across_classes", False)
            left = left[~(overlaps & is_rival)]
    corners = corners[kept]
    if where:
        frame, scaled, corner, size = (np.tile(pair[::-1], 2) for pair in where)
        corners = corners * (size if how["boxes"].get("relative") else 1)
        corners = ((corners + corner) * frame / scaled).clip(0, frame)
    spare = (0, limit - len(kept))
    parts = np.pad(corners, [spare, (0, 0)]), np.pad(best[kept], spare), np.pad(labels[kept], spare)
    return [*parts, len(kept)]
