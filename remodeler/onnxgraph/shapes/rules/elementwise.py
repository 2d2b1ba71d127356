"""Ops that broadcast their inputs, and their arithmetic on shape tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import BOOL
from remodeler.onnxgraph.shapes import arrays, floats, scalars
from remodeler.onnxgraph.shapes.broadcasting import broadcast_shapes
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import shape_rule
from remodeler.onnxgraph.shapes.rules.unary import FLOATS, FOLLOWED, fit
from remodeler.onnxgraph.shapes.values import MAX_COMPUTED, Element, Opaque, Tensor, static_count

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
_ON_FLOATS: dict[str, Callable[[float, float], float]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Min": min,
    "Max": max,
}
_LOGIC = ("And", "Or", "Xor")
_MAX_EXPONENT = 8
_LONGEST_FACTOR = 200  # characters; repeated products would otherwise grow without bound


def elementwise(
    node: ShapeNode, operands: list[Tensor], dtype: int, compute: Callable[..., Element]
) -> Tensor:
    """The broadcast of the operands, with its elements where all of theirs are known."""
    shape = operands[0].shape
    for operand in operands[1:]:
        shape = broadcast_shapes(node.facts, shape, operand.shape)
    count = static_count(shape)
    if shape is None or count is None or count > MAX_COMPUTED:
        return Tensor(dtype, shape)
    columns = []
    for operand in operands:
        if operand.dtype not in FOLLOWED or operand.elements is None or operand.shape is None:
            return Tensor(dtype, shape)
        columns.append(arrays.expand(operand.elements, operand.shape, shape))
    return Tensor(dtype, shape, tuple([fit(e, dtype) for e in map(compute, *columns)]))


def _operands(node: ShapeNode) -> list[Tensor]:
    # Before opset 7, the second input was stretched to the first, from any axis.
    if node.scope.opsets.get("", 1) < 7 and node.attribute("broadcast", 0):
        return [Tensor(0, node.tensor(0).shape)]
    return node.tensors()


@shape_rule("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", *_LOGIC)
@shape_rule("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat")
def _arithmetic(node: ShapeNode) -> Tensor:
    dtype, op = node.dtype(0), node.step.op_type
    if op == "Mod" and node.attribute("fmod", 0):
        op = "Fmod"
    if not dtype and op != "Pow":
        dtype = node.tensors()[-1].dtype

    def compute(*elements: Element) -> Element:
        return reduce(lambda a, b: combine(node.facts, op, a, b, dtype), elements)

    return elementwise(node, _operands(node), dtype, compute)


def combine(facts: Facts, op: str, a: Element, b: Element, dtype: int) -> Element:
    """One step of arithmetic or logic."""
    if op in _LOGIC:
        return _logic(op, a, b)
    if op == "Sum":
        op = "Add"
    if op == "Pow" and b == 0.5 and isinstance(a, int | float) and 0 <= a < math.inf:
        root = math.sqrt(a)  # the side of a square grid; other roots depend on the runtime's `pow`
        return int(root) if root.is_integer() else Opaque()
    if op == "Pow" and isinstance(b, int | float) and b in range(_MAX_EXPONENT + 1):
        power: Element = fit(1, dtype)
        for _ in range(int(b)):
            power = combine(facts, "Mul", power, a, dtype)
        return power if floats.exact_ratio(power) else Opaque()
    if dtype in FLOATS:
        return _on_floats(facts, op, a, b, dtype)
    return _on_integers(facts, op, a, b) if isinstance(a, Dim) and isinstance(b, Dim) else Opaque()


def _on_integers(facts: Facts, op: str, a: Dim, b: Dim) -> Element:
    match op:
        case "Add":
            return a + b
        case "Sub":
            return a - b
        case "Mul" if max(len(str(a)), len(str(b))) <= _LONGEST_FACTOR:
            return a * b
        case "Min":
            return facts.min(a, b)
        case "Max":
            return facts.max(a, b)
        case "Mod" if b != 0:
            return a % b
        case "Div" | "Fmod":
            quotient = scalars.divide_truncating(facts, a, b)
            return quotient if op == "Div" or isinstance(quotient, Opaque) else a - b * quotient
    return Opaque()


def _on_floats(facts: Facts, op: str, a: Element, b: Element, dtype: int) -> Element:
    if isinstance(a, float) and isinstance(b, float):
        if op not in _ON_FLOATS or math.isnan(a + b) or (op == "Div" and b == 0):
            return Opaque()
        return floats.rounded(_ON_FLOATS[op](a, b), dtype)
    match op:
        case "Add" | "Sub":
            return floats.add(a, b, 1 if op == "Add" else -1)
        case "Mul":
            return floats.multiply(facts, a, b, dtype)
        case "Div":
            return floats.divide(facts, a, b)
    x, y = floats.exact_ratio(a), floats.exact_ratio(b)
    if x is None or y is None or (x.bottom, y.bottom) != (1, 1):
        return Opaque()
    return _on_integers(facts, op, x.top, y.top)


def _logic(op: str, a: Element, b: Element) -> Element:
    known, other = (a, b) if isinstance(a, int) else (b, a)
    if not isinstance(known, int):
        return Opaque()
    if op == "Xor":
        return scalars.negation(other) if known else other
    return other if bool(known) == (op == "And") else known


@shape_rule(*_COMPARISONS)
def _comparison(node: ShapeNode) -> Tensor:
    op = node.step.op_type

    def compute(a: Element, b: Element) -> Element:
        if isinstance(a, int | float) and isinstance(b, int | float):
            return int(_COMPARISONS[op](a, b))
        x, y = floats.exact_ratio(a), floats.exact_ratio(b)
        if x is None or y is None:
            return Opaque()
        gap = x.top * y.bottom - y.top * x.bottom
        if op == "Equal":
            return scalars.compare(node.facts, "==", gap)
        gap = gap if op.startswith("Greater") else -gap
        return scalars.compare(node.facts, ">=", gap if op.endswith("OrEqual") else gap - 1)

    return elementwise(node, _operands(node), BOOL, compute)


@shape_rule("Where")
def _where(node: ShapeNode) -> Tensor:
    dtype = node.dtype(1) or node.dtype(2)
    return elementwise(node, node.tensors(), dtype, lambda *e: scalars.select(node.facts, *e))


@shape_rule("Clip")
def _clip(node: ShapeNode) -> Tensor:
    data = node.tensor(0)
    if data.dtype not in FOLLOWED or data.elements is None:
        return Tensor(data.dtype, data.shape)
    elements = data.elements
    for index, name, op in ((1, "min", "Max"), (2, "max", "Min")):
        limit = node.scalar(index) if node.has(index) else node.attribute(name, None)
        if limit is not None or node.has(index):
            limit = Opaque() if limit is None else limit
            elements = tuple([combine(node.facts, op, e, limit, data.dtype) for e in elements])
    return Tensor(data.dtype, data.shape, tuple([fit(e, data.dtype) for e in elements]))
