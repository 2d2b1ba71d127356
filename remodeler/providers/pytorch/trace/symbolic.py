"""Converts torch's symbolic sizes, which are sympy expressions, to our dims."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from remodeler.dims import Dim, maximum, minimum


def to_dim(expression: Any, symbols: Mapping[Any, Dim]) -> Dim | None:
    """None for a size that depends on data, or on arithmetic that has no exact integer form."""
    try:
        top, bottom = _fraction(expression, symbols)
    except LookupError:
        return None
    return top // bottom


def _fraction(node: Any, symbols: Mapping[Any, Dim]) -> tuple[Dim, int]:
    """A dim over a positive integer, since scale factors come as floats."""
    if isinstance(node, int):
        return node, 1
    if node.is_Symbol:
        return symbols[node], 1
    if node.is_Rational:
        return int(node.p), int(node.q)
    if node.is_Float:
        top, bottom = float(node).as_integer_ratio()
        if bottom > 1024:  # such as 0.1, whose rounding shows at some sizes
            raise LookupError
        return top, bottom
    kind, parts = type(node).__name__, [_fraction(arg, symbols) for arg in node.args]
    scale = prod(bottom for _, bottom in parts)
    common = [top * (scale // bottom) for top, bottom in parts]
    if kind in ("Mul", "FloatTrueDiv") and scale.bit_count() > 1:
        raise LookupError  # as in `T / 49 * 49`, which is not always `T`
    match kind, common:
        case "Add", _:
            return sum(common), scale
        case "Mul", _:
            return _product([top for top, _ in parts]), scale
        case "Pow" | "PowByNatural", [base, int(power)] if scale == 1 and 0 <= power <= 8:
            return _product([base] * power), 1
        case "Min" | "Max", _:
            return (minimum if kind == "Min" else maximum)(*common), scale
        case "FloorDiv" | "CleanDiv", [a, b]:
            return a // b, 1
        case "Mod" | "PythonMod", [a, b]:
            return a % b, scale
        case "IntTrueDiv" | "FloatTrueDiv", [a, int(by)] if by > 0:
            return a, by
        case "ToFloat" | "Identity", [a]:
            return a, scale
        case "FloorToInt" | "TruncToInt" | "floor", [a]:
            return a // scale, 1
        case "CeilToInt" | "ceiling", [a]:
            return -(-a // scale), 1
        case "RoundToInt", [a]:  # a tie goes to the even neighbour
            return (2 * a + scale - 1 + a // scale % 2) // (2 * scale), 1
    raise LookupError


def _product(dims: list[Dim]) -> Dim:
    product: Dim = 1
    for dim in dims:
        product *= dim
    return product
