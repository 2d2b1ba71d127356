"""Ops that resample."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import FLOAT
from remodeler.onnxgraph.shapes import floats
from remodeler.onnxgraph.shapes.errors import Conflict
from remodeler.onnxgraph.shapes.node import RUN_TIME, ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.values import Element, Opaque, Tensor


@shape_rule("Resize", "Upsample", since=7)
def _resize(node: ShapeNode) -> Tensor:
    dims = list(node.shape(0))
    axes = [node.axis(axis, len(dims)) for axis in node.attribute("axes", range(len(dims)))]
    by_sizes = node.has(3) and node.tensor(3).shape != (0,)
    index = 3 if by_sizes else 2 if node.step.op_type == "Resize" and node.opset >= 11 else 1
    given = node.tensor(index).elements if node.has(index) else node.attribute("scales")
    if given is None:
        given = [Opaque() for _ in axes]
    if len(given) != len(axes):
        raise Conflict(f"{len(axes)} axes are resized, but {len(given)} sizes or scales are given")
    before = [dims[axis] for axis in axes]
    if not by_sizes:
        after = [_scaled(node, size, scale) for size, scale in zip(before, given, strict=True)]
    elif node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch":
        after = [node.size(size) for size in given]
    else:
        after = _in_proportion(node, before, list(given))
    for axis, size in zip(axes, after, strict=True):
        dims[axis] = size
    return node.output(dims)


def _scaled(node: ShapeNode, size: Dim, scale: Element) -> Dim:
    if scale == 1:
        return size
    if node.attribute("coordinate_transformation_mode", "") == "tf_crop_and_resize":
        return node.fresh("runtimes disagree on whether the region of interest scales it")
    size = node.facts.simplify(size)
    scaled = floats.to_integer(node.facts, floats.multiply(node.facts, size, scale, FLOAT), "floor")
    if isinstance(scaled, Dim):
        return scaled
    reason = RUN_TIME if isinstance(scale, Opaque) else "float32 rounding of the scale decides it"
    return node.fresh(reason, key=("scaled", size, scale))


def _in_proportion(node: ShapeNode, sizes: list[Dim], limits: list[Element]) -> list[Dim]:
    pairs = [(a, b) for a, b in zip(sizes, limits, strict=True) if isinstance(a, int) and a]
    scales = [floats.rounded(b / a, FLOAT) for a, b in pairs if isinstance(b, int)]
    if len(scales) < len(sizes):
        return [node.fresh("keeping the aspect ratio rounds it") for _ in sizes]
    pick = min if node.attribute("keep_aspect_ratio_policy") == "not_larger" else max
    scale = pick(scale for scale in scales if isinstance(scale, float))
    products = [floats.rounded(scale * size, FLOAT) for size, _ in pairs]
    return [int(size + 0.5) for size in products if isinstance(size, float)]


@shape_rule("GridSample")
def _grid_sample(node: ShapeNode) -> Tensor:
    batch, channels, *space = node.shape(0)
    grid = node.shape(1, len(space) + 2)
    return node.output((node.facts.require_equal(batch, grid[0]), channels, *grid[1:-1]))


@shape_rule("RoiAlign")
def _roi_align(node: ShapeNode) -> Tensor:
    height, width = (node.attribute(f"output_{side}", 1) for side in ("height", "width"))
    return node.output((node.shape(1, 2)[0], node.shape(0, 4)[1], height, width))
