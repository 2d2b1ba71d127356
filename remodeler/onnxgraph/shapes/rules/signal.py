"""Fourier transforms and their windows."""

from __future__ import annotations

from remodeler.onnxgraph.file.dtypes import FLOAT
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.values import Tensor


@shape_rule("STFT")
def _short_time_transform(node: ShapeNode) -> Tensor:
    batch, length, *_ = node.shape(0)
    frame = node.size(node.scalar(3)) if node.has(3) else node.shape(2, 1)[0]
    node.facts.require_at_least(length, frame, "the length of the signal")
    frames = (length - frame) // node.size(node.scalar(1)) + 1
    bins = frame // 2 + 1 if node.attribute("onesided", 1) else frame
    return node.output((batch, frames, bins, 2))


@shape_rule("DFT")
def _transform(node: ShapeNode) -> Tensor:
    *dims, _ = node.shape(0)
    onesided, inverse = node.attribute("onesided", 0), node.attribute("inverse", 0)
    parts = 1 if onesided and inverse else 2
    axis = node.scalar(2) if node.has(2) else node.attribute("axis", -2 if node.opset >= 20 else 1)
    if not isinstance(axis, int):
        resized = onesided or node.has(1)
        return node.output((*(None if resized else dim for dim in dims), parts))
    axis = node.axis(axis, len(dims) + 1)
    if node.has(1):
        dims[axis] = node.size(node.scalar(1))
    elif onesided and inverse:
        dims[axis] = 2 * (dims[axis] - 1)
    if onesided and not inverse:
        dims[axis] = dims[axis] // 2 + 1
    return node.output((*dims, parts))


@shape_rule("BlackmanWindow", "HammingWindow", "HannWindow")
def _window(node: ShapeNode) -> Tensor:
    return Tensor(node.attribute("output_datatype", FLOAT), (node.size(node.scalar(0)),))


@shape_rule("MelWeightMatrix")
def _mel_weights(node: ShapeNode) -> Tensor:
    bands, length = node.size(node.scalar(0)), node.size(node.scalar(1))
    return Tensor(node.attribute("output_datatype", FLOAT), (length // 2 + 1, bands))
