"""Writes `detections` as ONNX nodes whose results have static shapes."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from remodeler.appliers.onnx.values import Size, Value
from remodeler.model.steps import Decoding, Operand
from remodeler.onnxgraph.graph.builder import NodeBuilder


def detected(
    nodes: NodeBuilder, size: Size, how: Decoding, read: Callable[[Operand], str]
) -> list[Value]:
    """The boxes, the scores, the labels and the count."""
    boxes, scores = (Value(nodes, read(each), "float32") for each in (how.boxes, how.scores))
    if how.objectness:
        scores = scores * Value(nodes, read(how.objectness), "float32")
    best = scores.reduced("ReduceMax", 2)
    labels = scores.op("ArgMax", dtype="int64", axis=2, keepdims=0)
    best, corners = best.kept_or(best > how.min_score, -inf), _corners(how, boxes)
    if how.iou is not None:
        best = _suppressed(how, corners, best, labels)
    # There may be fewer candidates than places.
    padded = best.op("Pad", nodes.constant([0, 0, 0, how.limit]), -inf)
    values, places = nodes.top(padded.name, 1, how.limit)
    top = Value(nodes, values, "float32")
    is_found = top > -inf
    indices = Value(nodes, places, "int64").kept_or(is_found, 0)
    each_corner = indices.unsqueezed(2).op("Tile", [1, 1, 4])
    chosen = _in_frame(size, how, corners.op("GatherElements", each_corner, axis=1))
    return [
        chosen.kept_or(is_found.unsqueezed(2), 0),
        top.kept_or(is_found, 0),
        labels.op("GatherElements", indices, axis=1).kept_or(is_found, 0),
        is_found.cast("int64").reduced("ReduceSum", 1),
    ]


def _corners(how: Decoding, boxes: Value) -> Value:
    if how.format == "xyxy":
        return boxes
    ends = [-0.5, 0.5] if how.format == "cxcywh" else [0, 1]
    return boxes.op("MatMul", np.kron([[1, 1], ends], np.eye(2)))


def _suppressed(how: Decoding, corners: Value, best: Value, labels: Value) -> Value:
    """The scores, with minus infinity for each box that goes."""
    nodes, rivals = best.nodes, best.unsqueezed(1)
    if not how.across_classes and how.classes > 1:
        classes = np.arange(how.classes).reshape(-1, 1)
        rivals = rivals.kept_or(labels.unsqueezed(1).op("Equal", classes, dtype="bool"), -inf)
    limits = nodes.constant([how.limit]), [how.iou], [how.min_score]
    chosen = corners.op("NonMaxSuppression", rivals, *limits, dtype="int64")
    places = chosen.op("Gather", [0, 2], axis=1)  # the picture and the candidate
    return best.clipped(-inf, -inf).op("ScatterND", places, best.op("GatherND", places))


def _in_frame(size: Size, how: Decoding, corners: Value) -> Value:
    if not how.sides:
        return corners
    nodes, (height, width) = corners.nodes, how.sides
    source, scaled, offset, own = (
        Value(nodes, nodes.add("Concat", *map(size, dims * 2), axis=0), "int64").cast("float32")
        for dims in zip(width, height, strict=True)
    )
    pixels = corners * own if how.is_relative else corners
    return ((pixels + offset) * (source / scaled)).clipped(0, source)
