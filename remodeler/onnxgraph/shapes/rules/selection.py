"""Ops whose data decides how much they return."""

from __future__ import annotations

from collections.abc import Hashable

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import INT64
from remodeler.onnxgraph.shapes.node import ON_DATA, ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.values import Tensor, product


def _count_nonzero(node: ShapeNode, tensor: Tensor) -> Dim:
    elements = tensor.elements
    if elements is not None and all(isinstance(element, int | float) for element in elements):
        return sum(element != 0 for element in elements)
    most = None if tensor.shape is None else product(tensor.shape)
    if tensor.has_no_zero and most is not None:  # how torch spells `arange` in older opsets
        return most
    mask, is_negated = tensor, False
    while mask.negates is not None:
        mask, is_negated = mask.negates, not is_negated
    rest = node.facts.symbols.find(("nonzero", mask, not is_negated))
    if most is not None and rest is not None:  # a mask and its negation share out the elements
        node.facts.narrow(most - rest)
        return most - rest
    return _count(node, "how many elements are not zero", ("nonzero", mask, is_negated), most)


def _count(node: ShapeNode, what: str, key: Hashable, most: Dim | None) -> Dim:
    count = node.fresh(f"{ON_DATA}: {what}", key)
    if isinstance(most, int):
        node.facts.narrow(most - count)
    return count


@shape_rule("NonZero")
def _non_zero(node: ShapeNode) -> Tensor:
    data = node.tensor(0)
    # For a scalar, the specification gives no row and onnxruntime gives one.
    rows = len(data.shape) if data.shape else None
    return Tensor(INT64, (rows, _count_nonzero(node, data)))


@shape_rule("Compress")
def _compress(node: ShapeNode) -> Tensor:
    axis, mask = node.attribute("axis", None), node.tensor(1)
    dims = [product(node.shape(0))] if axis is None else list(node.shape(0))
    axis = node.axis(axis or 0, len(dims))
    if mask.shape and node.facts.at_least(dims[axis], mask.shape[0]):
        dims[axis] = _count_nonzero(node, mask)
    else:  # the part of the mask beyond the axis does not count
        dims[axis] = _count(node, "how many elements the mask keeps", None, dims[axis])
    return node.output(dims)


@shape_rule("Unique")
def _unique(node: ShapeNode) -> list[Tensor]:
    axis = node.attribute("axis", None)
    dims = [product(node.shape(0))] if axis is None else list(node.shape(0))
    key, axis = ("unique", node.tensor(0), axis), node.axis(axis or 0, len(dims))
    total, count = dims[axis], _count(node, "how many elements differ", key, dims[axis])
    dims[axis] = count
    return [node.output(dims), *(Tensor(INT64, (size,)) for size in (count, total, count))]


@shape_rule("TopK")
def _top_k(node: ShapeNode) -> list[Tensor]:
    dims = list(node.shape(0))
    axis = node.axis(node.attribute("axis", -1), len(dims))
    count = node.size(node.scalar(1) if node.has(1) else node.attribute("k"))
    node.facts.require_at_least(dims[axis], count, f"axis {axis}")
    dims[axis] = count
    return [node.output(dims), node.output(dims, INT64)]


@shape_rule("NonMaxSuppression")
def _non_max_suppression(node: ShapeNode) -> Tensor:
    return Tensor(INT64, (_count(node, "how many boxes are kept", None, None), 3))
