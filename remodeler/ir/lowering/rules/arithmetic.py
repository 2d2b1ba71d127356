"""Arithmetic, comparisons and logic."""

from __future__ import annotations

from functools import partial, reduce
from math import inf
from typing import cast

from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.weights import dtype_of
from remodeler.ir.ops.elementwise import BinaryFunction, UnaryFunction

_BINARY: dict[str, BinaryFunction] = {
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "Div": "div",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "And": "and",
    "Or": "or",
    "Xor": "xor",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
}
_VARIADIC: dict[str, BinaryFunction] = {"Sum": "add", "Mean": "add", "Min": "min", "Max": "max"}


@lowers("Abs", "Neg", "Sign", "Not", "BitwiseNot", "Floor", "Ceil", "Round", "Sqrt", "Exp", "Log")
@lowers("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
@lowers("Erf")
def _unary(node: SourceNode) -> Tensor:
    function = node.op_type.removeprefix("Bitwise").lower()
    return node.build.unary(cast(UnaryFunction, function), node[0])


@lowers(*_BINARY, since=7)
def _binary(node: SourceNode) -> Tensor:
    return node.build.binary(_BINARY[node.op_type], node[0], node[1])


@lowers("Greater", "GreaterOrEqual", since=7)
def _greater(node: SourceNode) -> Tensor:
    return node.build.binary(_BINARY[node.op_type.replace("Greater", "Less")], node[1], node[0])


@lowers(*_VARIADIC)
def _variadic(node: SourceNode) -> Tensor:
    operands = node.tensors()
    total = reduce(partial(node.build.binary, _VARIADIC[node.op_type]), operands)
    return node.build.div(total, len(operands)) if node.op_type == "Mean" else total


@lowers("Pow", since=7)
def _pow(node: SourceNode) -> Tensor:
    build, base, exponent = node.build, node[0], node[1]
    if is_float(base.dtype):
        dtype = base.dtype
    else:  # a negative or fractional power of an integer is found in floats, and truncated
        is_natural = exponent.data is not None and not (exponent.data < 0).any()
        dtype = base.dtype if is_natural and not is_float(exponent.dtype) else "float64"
    power = build.binary("pow", build.cast(base, dtype), build.cast(exponent, dtype))
    return build.cast(power, base.dtype)


@lowers("Mod")
def _mod(node: SourceNode) -> Tensor:
    return node.build.binary("fmod" if node.attribute("fmod", 0) else "mod", node[0], node[1])


@lowers("BitShift")
def _bit_shift(node: SourceNode) -> Tensor:
    left = node.attribute("direction") == "LEFT"
    return node.build.binary("shift_left" if left else "shift_right", node[0], node[1])


@lowers("Reciprocal")
def _reciprocal(node: SourceNode) -> Tensor:
    return node.build.div(1, node[0])


@lowers("IsNaN")
def _is_nan(node: SourceNode) -> Tensor:
    return node.build.unary("not", node.build.binary("equal", node[0], node[0]))


@lowers("IsInf")
def _is_inf(node: SourceNode) -> Tensor:
    build, x = node.build, node[0]
    positive, negative = (node.attribute(f"detect_{side}", 1) for side in ("positive", "negative"))
    if positive == negative:  # no magnitude equals minus infinity
        return build.binary("equal", build.unary("abs", x), inf if positive else -inf)
    return build.binary("equal", x, inf if positive else -inf)


@lowers("Where")
def _where(node: SourceNode) -> Tensor:
    return node.build.select(node[0], node[1], node[2])


@lowers("Cast", since=6)
def _cast(node: SourceNode) -> Tensor:
    return node.build.cast(node[0], dtype_of(node.attribute("to")))


@lowers("CastLike")
def _cast_like(node: SourceNode) -> Tensor:
    return node.build.cast(node[0], node[1].dtype)
