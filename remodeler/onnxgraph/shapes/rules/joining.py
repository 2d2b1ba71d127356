"""Concat and Split."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.dims import Dim
from remodeler.onnxgraph.shapes import arrays
from remodeler.onnxgraph.shapes.errors import Conflict, Undecidable
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.values import MAX_COMPUTED, Tensor, static_count


@shape_rule("Concat")
def _concat(node: ShapeNode) -> Tensor:
    return concatenated(node, node.tensors(), node.attribute("axis", 1))


def concatenated(node: ShapeNode, parts: Sequence[Tensor], axis: int) -> Tensor:
    dtype = max(part.dtype for part in parts)
    shapes = [part.shape for part in parts if part.shape is not None]
    if not shapes:
        raise Undecidable("the rank of its inputs is unknown")
    # onnxruntime does not check an empty input against the others' sizes.
    filled = [shape for shape in shapes if 0 not in shape] or shapes[:1]
    dims = list(filled[0])
    axis = node.axis(axis, len(dims))
    for shape in filled[1:]:
        if len(shape) != len(dims):
            raise Conflict(f"the inputs have ranks {len(dims)} and {len(shape)}")
        for index, dim in enumerate(shape):
            if index != axis and dim is not dims[index]:
                dims[index] = node.facts.require_equal(
                    dims[index], dim, f"the sizes of axis {index}"
                )
    if len(shapes) < len(parts):
        dims[axis] = node.fresh("the rank of an input is unknown")
        return Tensor(dtype, tuple(dims))
    dims[axis] = sum([shape[axis] for shape in shapes if len(shape) == len(dims)])
    count = static_count(tuple(dims))
    if count is not None and count <= 4 * MAX_COMPUTED:
        contents = [part.elements for part in parts if part.elements is not None]
        if sum(map(len, contents)) == count:
            return Tensor(dtype, tuple(dims), arrays.concatenate(contents, tuple(dims[:axis])))
    return Tensor(dtype, tuple(dims))


@shape_rule("Split")
def _split(node: ShapeNode) -> list[Tensor]:
    shape = node.shape(0)
    axis = node.axis(node.attribute("axis", 0), len(shape))
    count, total = len(node.step.outputs), shape[axis]
    if node.has(1) and node.tensor(1).shape != (0,):
        elements = node.tensor(1).elements or (None,) * count
        sizes = [node.size(element) for element in elements]
    elif "split" in node.attributes:
        sizes = node.attribute("split")
    elif "num_outputs" in node.attributes:
        chunk = (total + count - 1) // count
        sizes = [chunk] * (count - 1) + [total - chunk * (count - 1)]
        node.facts.require_at_least(sizes[-1], 0, "the last part")
    else:
        sizes = [node.facts.require_multiple(total, count, f"axis {axis}")] * count
    if len(sizes) != count:
        raise Conflict(f"it has {count} outputs, but {len(sizes)} sizes")
    return pieces(node, axis, sizes)


def pieces(node: ShapeNode, axis: int, sizes: Sequence[Dim]) -> list[Tensor]:
    """The first input, cut into parts of these sizes."""
    data, shape = node.tensor(0), node.shape(0)
    node.facts.require_equal(shape[axis], sum(sizes), f"axis {axis} and the sum of its parts")
    parts = []
    start: Dim = 0
    for size in sizes:
        elements = None
        if data.elements is not None and isinstance(start, int) and isinstance(size, int):
            elements = arrays.take(data.elements, shape, axis, range(start, start + size))
        parts.append(Tensor(data.dtype, (*shape[:axis], size, *shape[axis + 1 :]), elements))
        start += size
    return parts
