"""Ops that keep the elements and arrange them anew."""

from __future__ import annotations

from math import inf

from remodeler.dims import Dim, Expr, bounds, symbols_of
from remodeler.onnxgraph.shapes import arrays
from remodeler.onnxgraph.shapes.broadcasting import broadcast_shapes
from remodeler.onnxgraph.shapes.errors import Conflict, Undecidable
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.values import (
    MAX_COMPUTED,
    Element,
    PartialShape,
    Shape,
    Tensor,
    product,
    static_count,
)


def reshaped(data: Tensor, shape: PartialShape) -> Tensor:
    if shape == data.shape:
        return data
    return Tensor(data.dtype, shape, None if static_count(shape) is None else data.elements)


@shape_rule("Reshape")
def _reshape(node: ShapeNode) -> Tensor:
    data = node.tensor(0)
    target = node.elements(1, "shape")
    if target.count(-1) > 1:
        raise Conflict("more than one size is -1")
    copies_zero = not node.attribute("allowzero", 0)
    dims = [
        _target_size(node, size, axis if copies_zero else None, -1 in target)
        for axis, size in enumerate(target)
    ]
    if data.shape is None or dims.count(None) > 1:
        return Tensor(data.dtype, tuple(dims))
    left, right = list(map(node.facts.simplify, data.shape)), []
    shared: list[Dim] = []
    for dim in dims:
        if dim in left and dim != 0:
            shared.append(left.pop(left.index(dim)))
        elif dim is not None:
            right.append(dim)
    count, rest = product(left), product(right)
    if None in dims:
        if rest == 0:
            return Tensor(data.dtype, tuple(dims))
        node.facts.assume_at_least(product(shared) * rest, 1)
        free = node.facts.require_multiple(count, rest, "the number of elements left")
        dims[dims.index(None)] = free
    elif count != rest:
        node.facts.assume_at_least(product(shared), 1)
        node.facts.require_equal(count, rest, "the numbers of elements left")
    return reshaped(data, tuple(dims))


def _target_size(node: ShapeNode, size: Element, copied: int | None, has_free: bool) -> Dim | None:
    """One dim of the result. A size of 0 stands for the input's dim at the axis `copied`."""
    if not isinstance(size, Dim):
        return None
    facts, source = node.facts, node.tensor(0).shape
    size = facts.simplify(size)
    original = None
    if copied is not None and source is not None and copied < len(source):
        original = facts.simplify(source[copied])
    if isinstance(size, int):
        if size < -1:
            raise Conflict("a size is {}", size)
        if size == 0 and copied is not None and source is not None and original is None:
            raise Conflict(f"the size 0 copies axis {copied}, which the input lacks")
        return None if size == -1 else original if size == 0 and copied is not None else size
    floor = 0 if copied is None or (source is not None and original is None) else 1
    if size == original or facts.at_least(size, floor):
        return size
    if _is_positive_unless_empty(node, size) or (facts.at_least(size, 0) and not has_free):
        facts.assume_at_least(size, floor)
        return size
    if original is not None and facts.at_least(size, 0):
        return size + original * (1 - facts.min(size, 1))
    return None


def _is_positive_unless_empty(node: ShapeNode, size: Expr) -> bool:
    count = product([node.facts.simplify(dim) for dim in node.tensor(0).shape or ()])
    if count // size * size == count and node.facts.at_least(size, 0):
        return True
    ranges = {name: node.facts.ranges.get(name, (0, inf)) for name in symbols_of(size)}
    return bounds(size, {name: (max(a, 1), max(b, 1)) for name, (a, b) in ranges.items()})[0] >= 1


@shape_rule("Flatten")
def _flatten(node: ShapeNode) -> Tensor:
    data, axis = node.tensor(0), node.attribute("axis", 1)
    if data.shape is None:
        return Tensor(data.dtype, (None, None))
    if axis != len(data.shape):
        axis = node.axis(axis, len(data.shape))
    return reshaped(data, (product(data.shape[:axis]), product(data.shape[axis:])))


def given_axes(node: ShapeNode, index: int = 1) -> list[int | None] | None:
    """The `axes`, an input or an attribute, with None for each that is given at run time."""
    if not node.has(index):
        axes: list[int | None] | None = node.attribute("axes", None)
        return axes
    return [axis if isinstance(axis, int) else None for axis in node.elements(index)]


@shape_rule("Squeeze")
def _squeeze(node: ShapeNode) -> Tensor:
    shape, axes = node.shape(0), given_axes(node)
    facts = node.facts
    shape = tuple(map(facts.simplify, shape))
    ones = [axis for axis, dim in enumerate(shape) if facts.may_equal(dim, 1)]
    if not axes:
        if doubtful := [shape[axis] for axis in ones if shape[axis] != 1]:
            size = facts.symbols.spell(doubtful[0])
            raise Undecidable(f"it has no axes, so the rank depends on whether {size} is 1")
        dropped = set(ones)
    elif None not in axes:
        dropped = {node.axis(axis, len(shape)) for axis in axes if axis is not None}
    elif len(axes) == len(ones) == 1:
        dropped = set(ones)
    elif len(axes) == 1:
        return node.output((None,) * (len(shape) - 1))
    else:
        raise Undecidable("its axes are given at run time, and may repeat")
    for axis in dropped:
        facts.require_equal(shape[axis], 1, f"axis {axis} and 1")
    return reshaped(node.tensor(0), tuple(d for axis, d in enumerate(shape) if axis not in dropped))


@shape_rule("Unsqueeze")
def _unsqueeze(node: ShapeNode) -> Tensor:
    dims: list[Dim | None] = list(node.shape(0))
    axes = given_axes(node) or []
    rank = len(dims) + len(axes)
    if None in axes:
        return node.output((1 if set(dims) <= {1} else None,) * rank)
    for axis in sorted([node.axis(axis, rank) for axis in axes if axis is not None]):
        dims.insert(axis, 1)
    return reshaped(node.tensor(0), tuple(dims))


@shape_rule("Transpose")
def _transpose(node: ShapeNode) -> Tensor:
    order = node.attribute("perm", None)
    data, shape = node.tensor(0), node.shape(0, len(order) if order else None)
    order = order or range(len(shape))[::-1]
    if sorted(order) != list(range(len(shape))):
        raise Conflict(f"`perm` {list(order)} is no order of the axes")
    elements = data.elements and arrays.transpose(data.elements, shape, order)
    return Tensor(data.dtype, tuple([shape[axis] for axis in order]), elements)


@shape_rule("Expand")
def _expand(node: ShapeNode) -> Tensor:
    data, source = node.tensor(0), node.shape(0)
    sizes = tuple([node.size(element) for element in node.elements(1)])
    shape = broadcast_shapes(node.facts, source, sizes)
    return data if shape == source else _repeated(data, shape)


def _repeated(data: Tensor, shape: Shape | None) -> Tensor:
    count = static_count(shape)
    if shape and data.shape is not None and count and count <= MAX_COMPUTED and data.elements:
        return Tensor(data.dtype, shape, arrays.expand(data.elements, data.shape, shape))
    return Tensor(data.dtype, shape)


@shape_rule("Tile", since=6)
def _tile(node: ShapeNode) -> Tensor:
    repeats = [node.size(element) for element in node.elements(1)]
    data, source = node.tensor(0), node.shape(0, len(repeats))
    shape = tuple(dim * times for dim, times in zip(source, repeats, strict=True))
    count = static_count(shape)
    if len(shape) == 1 and count and count <= MAX_COMPUTED and data.elements:
        return Tensor(data.dtype, shape, data.elements * (count // len(data.elements)))
    return Tensor(data.dtype, shape)


@shape_rule("DepthToSpace")
def _depth_to_space(node: ShapeNode) -> Tensor:
    batch, channels, height, width = node.shape(0, 4)
    block = node.attribute("blocksize")
    channels = node.facts.require_multiple(channels, block * block, "the number of channels")
    return node.output((batch, channels, height * block, width * block))


@shape_rule("SpaceToDepth")
def _space_to_depth(node: ShapeNode) -> Tensor:
    batch, channels, *space = node.shape(0, 4)
    block = node.attribute("blocksize")
    space = [node.facts.require_multiple(dim, block) for dim in space]
    return node.output((batch, channels * block * block, *space))
