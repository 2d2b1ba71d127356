"""Ops that pick elements by index."""

from __future__ import annotations

from remodeler.onnxgraph.file.dtypes import INT32, INT64
from remodeler.onnxgraph.shapes import arrays
from remodeler.onnxgraph.shapes.errors import Conflict, Undecidable
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.rules.unary import like_input
from remodeler.onnxgraph.shapes.values import MAX_COMPUTED, Tensor, static_count


@shape_rule("Gather")
def _gather(node: ShapeNode) -> Tensor:
    data, source, indices = node.tensor(0), node.shape(0), node.shape(1)
    axis = node.axis(node.attribute("axis", 0), len(source))
    shape = source[:axis] + indices + source[axis + 1 :]
    positions = node.ints(1)
    if positions:
        needed = max([index + 1 if index >= 0 else -index for index in positions])
        node.facts.require_at_least(source[axis], needed, f"axis {axis}")
    count = static_count(shape)
    if positions is None or data.elements is None or count is None or count > MAX_COMPUTED:
        return Tensor(data.dtype, shape)
    size = source[axis]
    assert isinstance(size, int)
    positions = [index % size for index in positions]
    return Tensor(data.dtype, shape, arrays.take(data.elements, source, axis, positions))


@shape_rule("GatherElements")
def _gather_elements(node: ShapeNode) -> Tensor:
    return node.output(node.tensor(1).shape)


@shape_rule("GatherND")
@shape_rule("GatherND", domain=MICROSOFT)
def _gather_nd(node: ShapeNode) -> Tensor:
    source, indices = node.shape(0), node.shape(1)
    depth = node.facts.simplify(indices[-1])
    if not isinstance(depth, int):
        raise Undecidable("the length of its indices is not a constant")
    consumed = node.attribute("batch_dims", 0) + depth
    if consumed > len(source):
        raise Conflict(f"the indices address {consumed} axes, but the data has {len(source)}")
    return node.output(indices[:-1] + source[consumed:])


@shape_rule("ScatterND", "ScatterElements", "Scatter")
def _scatter(node: ShapeNode) -> Tensor:
    """Exporters assign to one size of a shape by scattering into it."""
    data = node.tensor(0)
    if data.dtype not in (INT64, INT32) or len(data.shape or ()) != 1 or data.elements is None:
        return like_input(node)
    positions, updates = node.ints(1), node.tensor(2).elements
    if positions is None or updates is None or node.attribute("reduction", "none") != "none":
        return like_input(node)
    size = len(data.elements)
    written = {node.axis(index, size): new for index, new in zip(positions, updates, strict=False)}
    if len(written) < len(updates):  # the order of writes to one place is not defined
        return like_input(node)
    elements = tuple(written.get(index, old) for index, old in enumerate(data.elements))
    return Tensor(data.dtype, data.shape, elements)
