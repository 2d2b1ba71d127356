"""Float arithmetic on sizes, kept as a formula so that a graph can give what Python gives.

Python computes in float64, and both exporters in float32. So `int(T * 0.35)` differs wherever the
product is nearly whole. A formula is written in integers where that is exact, and else in float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

ROUNDINGS = ("floor", "ceil", "trunc", "round")
# With these, a float is split in two halves of its bits, whose products with a count are exact.
HALVING_FACTORS = {"float32": 2**12 + 1, "float64": 2**27 + 1}
_SHORT = 1024  # the greatest denominator of a constant whose products with sizes are all exact
_BASES = {"log2": 2, "log10": 10}


class Formula:
    """An op, by torch's name. Each operand is a formula, a number, or a graph's whole number.

    The op `float` makes a float of a whole number, and `read` holds a float out of a tensor.
    """

    def __init__(self, op: str, *operands: Any) -> None:
        self.op, self.operands = op, operands

    def leaves(self) -> list[Any]:
        """The numbers and the graph's values in it, from left to right."""
        parts = (each.leaves() if isinstance(each, Formula) else [each] for each in self.operands)
        return [leaf for part in parts for leaf in part]


class Graph(Protocol):
    """Writes ops on scalars for one exporter."""

    def typed(self, value: Any, dtype: str) -> Any:
        """A number or one of the graph's values, as a value of this type."""

    def apply(self, op: str, *operands: Any) -> Any:
        """Besides torch's ops, `floordiv` and `truncdiv` divide whole numbers."""


class Ratio(NamedTuple):
    """Two formulas of whole numbers. `is_exact` says that the float has not been rounded yet."""

    top: Any
    bottom: Any
    is_exact: bool


def short_fraction(number: float) -> Fraction | None:
    """For a constant such as 0.75, which float32 holds and float64 multiplies exactly."""
    if abs(number) < 2**24 and (number * _SHORT) % 1 == 0:
        return Fraction(number)
    return None


def as_float(formula: Formula, graph: Graph) -> Any:
    """The value in float32, for tensors to use. Its constants decide how it is computed."""
    numbers = (each for each in formula.leaves() if isinstance(each, float))
    dtype = "float64" if None in map(short_fraction, numbers) else "float32"
    return graph.typed(_computed(formula, graph, dtype), "float32")


def as_whole(rounding: str, formula: Formula, graph: Graph) -> Any:
    if ratio := ratio_of(formula):
        return in_integers(rounded_ratio(rounding, ratio), graph)
    value = _computed(formula, graph, "float64")
    return graph.typed(value if rounding == "trunc" else graph.apply(rounding, value), "int64")


def in_integers(formula: Formula, graph: Graph) -> Any:
    return _computed(formula, graph, "int64")


def _computed(formula: Any, graph: Graph, dtype: str) -> Any:
    if not isinstance(formula, Formula):
        return graph.typed(formula, dtype)
    op, apply = formula.op, graph.apply
    parts = [_computed(each, graph, dtype) for each in formula.operands]
    if op in ("float", "read"):
        return parts[0]
    if op in _BASES:  # a quotient of logarithms misses some whole powers
        base = _BASES[op]
        power = apply("div", apply("log", *parts), graph.typed(math.log(base), dtype))
        whole = apply("round", power)
        is_whole = apply("eq", apply("pow", graph.typed(base, dtype), whole), *parts)
        return apply("where", is_whole, whole, power)
    if op in ("remainder", "floordiv") and dtype != "int64":
        return _divided(graph, dtype, *parts)[op == "remainder"]
    return apply(op, *parts)


def _divided(graph: Graph, dtype: str, value: Any, by: Any) -> tuple[Any, Any]:
    """Python's `divmod`, which is exact: `1 // 0.1` is 9. Not every runtime's `fmod` is."""
    apply = graph.apply
    count = apply("floor", apply("div", value, by))
    spread = apply("mul", by, graph.typed(HALVING_FACTORS[dtype], dtype))
    high = apply("sub", spread, apply("sub", spread, by))
    rest = apply("sub", value, apply("mul", count, high))
    rest = apply("sub", rest, apply("mul", count, apply("sub", by, high)))
    excess = graph.typed(apply("lt", apply("mul", rest, by), graph.typed(0, dtype)), dtype)
    return apply("sub", count, excess), apply("add", rest, apply("mul", excess, by))


def ratio_of(
    formula: Any, fraction: Callable[[float], Fraction | None] | None = None
) -> Ratio | None:
    """A quotient that rounds to the same whole number as the formula does, if that is certain.

    With `fraction`, which stands in for each constant, it is only a guess.
    """
    if isinstance(formula, int | float):
        number = (fraction or short_fraction)(formula)
        return None if number is None else Ratio(number.numerator, number.denominator, True)
    if not isinstance(formula, Formula):
        return Ratio(formula, 1, True)
    parts = [part for each in formula.operands if (part := ratio_of(each, fraction))]
    if len(parts) < len(formula.operands):
        return None
    is_exact = fraction is not None or all(part.is_exact for part in parts)
    match formula.op, parts:
        case "float", [own]:
            return own
        case "neg", [own]:
            return own._replace(top=_whole("sub", 0, own.top))
        case "add" | "sub", [(a, b, _), (c, d, _)] if is_exact or _has_constant(parts):
            # Where such a sum is whole, the quotient in it had no need to be rounded.
            top = _whole(formula.op, _whole("mul", a, d), _whole("mul", c, b))
            return Ratio(top, _whole("mul", b, d), is_exact)
        case "mul", [(a, b, _), (c, d, _)] if is_exact:
            return Ratio(_whole("mul", a, c), _whole("mul", b, d), True)
        case "div", [(a, b, _), (c, d, _)] if is_exact:
            is_halving = isinstance(c, int) and c.bit_count() == 1
            return Ratio(_whole("mul", a, d), _whole("mul", b, c), is_halving)
    return None


def _has_constant(parts: list[Ratio]) -> bool:
    return any(part.is_exact and isinstance(part.top, int) for part in parts)


def rounded_ratio(rounding: str, ratio: Ratio) -> Formula:
    top, bottom, _ = ratio
    if rounding == "trunc":
        return Formula("truncdiv", top, bottom)
    below = Formula("floordiv", top, bottom)
    if rounding == "floor":
        return below
    sign = (1 if bottom > 0 else -1) if isinstance(bottom, int) else Formula("sign", bottom)
    top, bottom = _whole("mul", top, sign), _whole("mul", bottom, sign)
    if rounding == "ceil":
        return Formula("floordiv", _whole("add", top, _whole("sub", bottom, 1)), bottom)
    # A tie goes to the even neighbour.
    lift = _whole("add", _whole("sub", bottom, 1), Formula("remainder", below, 2))
    return Formula("floordiv", _whole("add", _whole("mul", top, 2), lift), _whole("mul", bottom, 2))


def _whole(op: str, a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        return a * b if op == "mul" else a + b if op == "add" else a - b
    return a if isinstance(b, int) and b == (op == "mul") else Formula(op, a, b)
