"""The dim algebra: integer polynomials with `//`, `%`, `min` and `max`.

A `Dim` is a plain `int` or an `Expr`; an expression that comes to a constant is always an `int`.
Symbols stand for sizes, so they are never negative. Equal dims are the same size everywhere, but
unequal ones may be so too: ask `bounds` about their difference.
"""

from remodeler.dims.bounds import Ranges, bounds, never_below
from remodeler.dims.expr import Dim, Expr, Sizes, name_of, symbol, symbols_of
from remodeler.dims.parse import DimSyntaxError, parse_dim
from remodeler.dims.rewrite import evaluate, maximum, minimum, solve, substitute

__all__ = [
    "Dim",
    "DimSyntaxError",
    "Expr",
    "Ranges",
    "Sizes",
    "bounds",
    "evaluate",
    "maximum",
    "minimum",
    "name_of",
    "never_below",
    "parse_dim",
    "solve",
    "substitute",
    "symbol",
    "symbols_of",
]
