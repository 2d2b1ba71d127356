"""Ops that resample."""

from __future__ import annotations

from typing import get_args

import numpy as np

from remodeler.dims import Dim
from remodeler.ir import ops
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.spatial import Coordinates, Rounding


@lowers(
    "Resize",
    "Upsample",
    since=7,
    limits="`antialias`, `tf_crop_and_resize`, a kept aspect ratio, scales that are not "
    "constants, and interpolation of integers",
)
def _resize(node: SourceNode) -> Tensor:
    x, is_modern = node[0], node.op_type == "Resize" and node.opset >= 11
    node.choice("antialias", 0)
    mode = node.choice("mode", "nearest", "linear", "cubic")
    if mode != "nearest" and not is_float(x.dtype):
        raise Unsupported(f"it interpolates {x.dtype}")
    axes = [node.axis(axis) for axis in node.attribute("axes", range(x.rank))]
    shape, scales = list(x.shape), [0.0] * x.rank
    if node.has(3) and node[3].shape != (0,):
        node.choice("keep_aspect_ratio_policy", "stretch")
        for axis, size in zip(axes, node.dims(3), strict=True):
            shape[axis] = size
    else:
        for axis, scale in zip(axes, node.numbers(2 if is_modern else 1, "scales"), strict=True):
            shape[axis], scales[axis] = _scaled(node, axis, scale), float(scale)
    if is_modern:
        coordinates = node.choice("coordinate_transformation_mode", *get_args(Coordinates))
        rounding = node.choice("nearest_mode", *get_args(Rounding))
    elif mode == "nearest" and min(scales) < 1:
        raise Unsupported("before opset 11, runtimes disagree on how to shrink by `nearest`")
    else:
        coordinates, rounding = "asymmetric", "floor"
    op = ops.Resize(
        tuple(map(node.build.simplify, shape)),
        tuple(scales),
        mode,
        coordinates,
        rounding,
        node.attribute("cubic_coeff_a", -0.75),
        bool(node.attribute("exclude_outside", 0)),
    )
    return x if op.shape == x.shape else node.build.emit(op, x)


def _scaled(node: SourceNode, axis: int, scale: float) -> Dim:
    build, size, inferred = node.build, node[0].shape[axis], node.inferred()
    if scale <= 0:
        raise Unsupported(f"a scale is {scale}")
    if inferred and (known := inferred[axis]) is not None:
        return known
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    return build.measure(build.mul(build.scalar(size, "float32"), scale))


@lowers("GridSample", limits="other than 2 or 3 spatial axes")
def _grid_sample(node: SourceNode) -> Tensor:
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")
    outside = node.choice("padding_mode", "zeros", "border", "reflection")
    if not is_float(node[0].dtype):
        raise Unsupported(f"it interpolates {node[0].dtype}")
    op = ops.GridSample(mode.removeprefix("bi"), outside, bool(node.attribute("align_corners", 0)))
    return node.build.emit(op, node[0], node.build.cast(node[1], node[0].dtype))
