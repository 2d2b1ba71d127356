"""Ops that keep the shape of their first input, casts among them."""

from __future__ import annotations

import math

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import BOOL, DOUBLE, FLOAT, INT32, INT64
from remodeler.onnxgraph.shapes import floats, scalars
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.values import Comparison, Element, Opaque, Ratio, Tensor, Value

FLOATS = (FLOAT, DOUBLE)
FOLLOWED = (INT64, INT32, BOOL, *FLOATS)  # the types in which shapes are computed

_SAME_TYPE = """
    Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Cos Cosh CumProd CumSum Elu Erf Exp Expm1 Gelu
    HardSigmoid HardSwish Hardmax LeakyRelu Log Log1p LogSoftmax Mish PRelu Reciprocal
    ReverseSequence RotaryEmbedding Selu Shrink Sigmoid Sin Sinh
    Softmax Softplus Softsign Swish Tan Tanh TensorScatter ThresholdedRelu Trilu
"""
_SAME_TYPE_MICROSOFT = """
    BiasAdd BiasGelu BiasSoftmax FastGelu Gelu Inverse QuickGelu RotaryEmbedding Trilu
"""


@shape_rule(*_SAME_TYPE.split())
@shape_rule(*_SAME_TYPE_MICROSOFT.split(), domain=MICROSOFT)
def like_input(node: ShapeNode) -> Tensor:
    data = node.tensor(0)
    return Tensor(data.dtype, data.shape)


@shape_rule("Identity")
def _identity(node: ShapeNode) -> Value:
    return node.value(0)


@shape_rule("Dropout")
def _dropout(node: ShapeNode) -> list[Tensor]:
    data = node.tensor(0)
    return [like_input(node), Tensor(BOOL if node.opset >= 10 else data.dtype, data.shape)]


@shape_rule("IsNaN", "IsInf", "RegexFullMatch")
def _test(node: ShapeNode) -> Tensor:
    return Tensor(BOOL, node.tensor(0).shape)


@shape_rule("Abs", "Ceil", "Floor", "Neg", "Relu", "Round", "Sign", "Sqrt")
def _followed(node: ShapeNode) -> Tensor:
    data = node.tensor(0)
    if data.dtype not in FOLLOWED or data.elements is None:
        return Tensor(data.dtype, data.shape)
    results = [_apply(node.facts, node.step.op_type, e) for e in data.elements]
    return Tensor(data.dtype, data.shape, tuple([fit(e, data.dtype) for e in results]))


@shape_rule("Not")
def _not(node: ShapeNode) -> Tensor:
    opposite = _followed(node)
    opposite.negates = node.tensor(0)
    return opposite


def _apply(facts: Facts, op: str, x: Element) -> Element:
    match op, x:
        case "Not", _:
            return scalars.negation(x)
        case "Floor" | "Ceil", _:
            return floats.to_integer(facts, x, op.lower())
        case "Sqrt", float() if x >= 0:
            return math.sqrt(x)
        case "Round", float() if math.isfinite(x):
            return round(x)
        case "Neg", Ratio():
            return Ratio(-x.top, x.bottom, x.exact, floors=x.ceils, ceils=x.floors)
        case "Neg" | "Abs" | "Relu", float():
            return {"Neg": -x, "Abs": abs(x), "Relu": max(x, 0.0)}[op]
    if not isinstance(x, Dim) or op == "Sqrt":
        return Opaque()
    if op in ("Abs", "Relu"):
        return facts.max(x, -x if op == "Abs" else 0)
    if op == "Sign":
        return facts.max(facts.min(x, 1), -1)
    return -x if op == "Neg" else x


def fit(element: Element, dtype: int) -> Element:
    """The element as its type holds it. A constant that overflows is not followed."""
    if isinstance(element, int | float):
        if dtype in FLOATS:
            return floats.rounded(element, dtype)
        limit = 2**31 if dtype == INT32 else 2**63
        return element if -limit <= element < limit else Opaque()
    return element


@shape_rule("Cast", "CastLike", since=6)
def _cast(node: ShapeNode) -> Tensor:
    data = node.tensor(0)
    dtype = node.attribute("to") if node.step.op_type == "Cast" else node.dtype(1)
    if dtype == data.dtype:
        return data
    if dtype not in FOLLOWED or data.elements is None:
        return Tensor(dtype, data.shape)
    widening = (data.dtype, dtype) == (INT32, INT64)
    elements = (
        data.elements if widening else [_convert(node.facts, e, dtype) for e in data.elements]
    )
    return Tensor(dtype, data.shape, tuple(elements))


def _convert(facts: Facts, x: Element, dtype: int) -> Element:
    if isinstance(x, Opaque):
        return Opaque()
    if isinstance(x, Comparison):
        return scalars.indicator(facts, x)
    if dtype == BOOL:
        if isinstance(x, float):
            return int(x != 0)
        return scalars.compare(facts, "!=", x.top if isinstance(x, Ratio) else x)
    if dtype in FLOATS:
        return Opaque() if isinstance(x, Ratio) and not x.exact else fit(x, dtype)
    return fit(floats.to_integer(facts, x, "trunc"), dtype)
