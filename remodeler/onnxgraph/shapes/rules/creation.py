"""Ops that make a tensor from attributes, or from a shape."""

from __future__ import annotations

import math

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import FLOAT, INT32, INT64, STRING
from remodeler.onnxgraph.shapes import floats
from remodeler.onnxgraph.shapes.constants import decode
from remodeler.onnxgraph.shapes.errors import Conflict, Undecidable
from remodeler.onnxgraph.shapes.node import RUN_TIME, ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.rules.elementwise import combine
from remodeler.onnxgraph.shapes.rules.unary import FLOATS, fit
from remodeler.onnxgraph.shapes.values import (
    MAX_COMPUTED,
    Element,
    Opaque,
    Ratio,
    Tensor,
    product,
    static_count,
)

_LITERALS = {"int": INT64, "float": FLOAT, "string": STRING}


@shape_rule("Constant")
def _constant(node: ShapeNode) -> Tensor:
    ((name, attribute),) = node.attributes.items()
    if name == "value":
        return Tensor.stored(attribute.t)
    value = node.attribute(name)
    if name == "sparse_value":
        return Tensor(value.values.data_type, tuple(value.dims))
    dtype = _LITERALS[name.removeprefix("value_").removesuffix("s")]
    shape, items = ((len(value),), value) if isinstance(value, list) else ((), [value])
    return Tensor(dtype, shape, None if dtype == STRING else tuple(items))


@shape_rule("Shape")
def _shape(node: ShapeNode) -> Tensor:
    data = node.tensor(0)
    start, end = node.attribute("start", 0), node.attribute("end", None)
    if data.shape is None:
        reason = f"the rank of `{node.step.inputs[0]}` is unknown"
        return Tensor(INT64, (node.fresh(reason, key=(data, start, end)),))
    dims = data.shape[start:end]
    return Tensor(INT64, (len(dims),), dims)


@shape_rule("Size")
def _size(node: ShapeNode) -> Tensor:
    shape = node.tensor(0).shape
    return Tensor(INT64, (), None if shape is None else (product(shape),))


@shape_rule("ConstantOfShape")
def _constant_of_shape(node: ShapeNode) -> Tensor:
    shape = tuple([node.size(element) for element in node.elements(0)])
    value = node.attribute("value", None)
    dtype = FLOAT if value is None else value.data_type
    count, fill = static_count(shape), (0.0,) if value is None else decode(value)
    elements = None if count is None or count > MAX_COMPUTED else fill and fill * count
    filled = Tensor(dtype, shape, elements)
    filled.has_no_zero = fill is not None and 0 not in fill
    return filled


@shape_rule("Range")
@shape_rule("Range", domain=MICROSOFT)
def _range(node: ShapeNode) -> Tensor:
    dtype = node.dtype(0)
    start, limit = node.scalar(0), node.scalar(1)
    delta = node.scalar(2) if node.has(2) else fit(1, dtype)
    if start is None or limit is None or delta is None:
        return Tensor(dtype, (None,))
    count = _range_length(node, start, limit, delta)
    if isinstance(count, Opaque):
        key = limit if (start, delta) == (0, 1) and dtype not in FLOATS else (start, limit, delta)
        return Tensor(dtype, (node.fresh(RUN_TIME, key=key),))
    count = node.facts.simplify(node.facts.max(count, 0))
    if dtype in (INT64, INT32) and isinstance(count, int) and count <= MAX_COMPUTED:
        steps = (combine(node.facts, "Mul", delta, step, dtype) for step in range(count))
        elements = tuple([combine(node.facts, "Add", start, step, dtype) for step in steps])
        return Tensor(dtype, (count,), elements)
    return Tensor(dtype, (count,))


def _range_length(node: ShapeNode, start: Element, limit: Element, delta: Element) -> Dim | Opaque:
    if delta == 0:
        raise Conflict("the step is 0")
    if isinstance(start, float) and isinstance(limit, float) and isinstance(delta, float):
        # Runtimes subtract and divide in either precision, so both must agree.
        gaps = (limit - start, floats.rounded(limit - start, node.dtype(0)))
        quotients = [gap / delta for gap in gaps if isinstance(gap, float)]
        counts = {math.ceil(quotient) for quotient in quotients if math.isfinite(quotient)}
        return counts.pop() if len(counts) == 1 else Opaque()
    if isinstance(start, Dim) and isinstance(limit, Dim) and isinstance(delta, Dim):
        if node.facts.at_least(delta, 0):
            return (limit - start + delta - 1) // delta
        if node.facts.at_least(0, delta):
            return (start - limit - delta - 1) // -delta
    steps = floats.divide(node.facts, floats.add(limit, start, -1), delta)
    return floats.to_integer(node.facts, steps, "ceil")


@shape_rule("RandomNormal", "RandomUniform")
def _random(node: ShapeNode) -> Tensor:
    return Tensor(node.attribute("dtype", FLOAT), tuple(node.attribute("shape")))


@shape_rule("RandomNormalLike", "RandomUniformLike", "EyeLike", "Bernoulli")
def _like(node: ShapeNode) -> Tensor:
    return node.output(node.tensor(0).shape, node.attribute("dtype", None))


@shape_rule("OneHot")
def _one_hot(node: ShapeNode) -> Tensor:
    shape = node.shape(0)
    axis = node.axis(node.attribute("axis", -1), len(shape) + 1)
    depth = node.scalar(1)
    if isinstance(depth, float | Ratio):
        depth = floats.to_integer(node.facts, depth, "trunc")
    return Tensor(node.dtype(2), (*shape[:axis], node.size(depth), *shape[axis:]))


@shape_rule("AffineGrid")
def _affine_grid(node: ShapeNode) -> Tensor:
    batch, _, *space = (node.size(element) for element in node.elements(1))
    if len(space) not in (2, 3):
        raise Undecidable("only grids of two and three axes are defined")
    return node.output((batch, *space, len(space)))
