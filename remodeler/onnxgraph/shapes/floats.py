"""Follows sizes through float arithmetic, as long as rounding cannot change the result."""

from __future__ import annotations

import math
import struct
from fractions import Fraction

from remodeler.dims import Dim, Expr
from remodeler.onnxgraph.file.dtypes import FLOAT
from remodeler.onnxgraph.shapes.facts import Facts
from remodeler.onnxgraph.shapes.scalars import divide_truncating
from remodeler.onnxgraph.shapes.values import Element, Opaque, Ratio

# Below this, float32 holds the numerator of a `Ratio` exactly, and one rounding cannot carry the
# quotient across an integer.
_SAFE_NUMERATOR = 2**23
_LONGEST_EXACT = 2**12  # numerator and denominator of a constant that counts as exact
_LONGEST_NEAR = 128  # numerator of the fraction that a constant such as 0.7 stands for


def rounded(number: float, dtype: int) -> float | Opaque:
    """The nearest number of the type, which is float32 or float64."""
    try:
        return struct.unpack("f", struct.pack("f", number))[0] if dtype == FLOAT else float(number)
    except OverflowError:
        return Opaque()


def exact_ratio(element: Element) -> Ratio | None:
    if isinstance(element, Dim):
        return Ratio(element, 1)
    if isinstance(element, float) and math.isfinite(element):
        top, bottom = element.as_integer_ratio()
        longest = _SAFE_NUMERATOR if bottom == 1 else _LONGEST_EXACT
        return Ratio(top, bottom) if max(abs(top), bottom) <= longest else None
    return element if isinstance(element, Ratio) and element.exact else None


def add(a: Element, b: Element, sign: int) -> Element:
    x, y = exact_ratio(a), exact_ratio(b)
    if x is None or y is None:
        return Opaque()
    return _quotient(x.top * y.bottom + sign * y.top * x.bottom, x.bottom * y.bottom)


def multiply(facts: Facts, a: Element, b: Element, dtype: int) -> Element:
    if isinstance(a, int | float):
        if isinstance(b, int | float):
            return rounded(a * b, dtype)
        a, b = b, a
    x, y = exact_ratio(a), exact_ratio(b)
    if x is not None and y is not None:
        return _quotient(x.top * y.top, x.bottom * y.bottom)
    if x is None or not (isinstance(b, float) and 0 < b < math.inf and facts.at_least(x.top, 0)):
        return Opaque()
    meant = Fraction(b).limit_denominator(_LONGEST_EXACT)
    unit = Fraction(1, 2 ** (24 if dtype == FLOAT else 53))
    if not 0 < meant.numerator <= _LONGEST_NEAR or abs(error := Fraction(b) / meant - 1) > unit:
        return Opaque()
    # Where the true product is whole, rounding takes back an error of up to half a unit.
    top, bottom = x.top * meant.numerator, x.bottom * meant.denominator
    return Ratio(top, bottom, exact=False, floors=error >= -unit / 2, ceils=error <= unit / 2)


def divide(facts: Facts, a: Element, b: Element) -> Element:
    x, y = exact_ratio(a), exact_ratio(b)
    if x is None or y is None:
        return Opaque()
    top, bottom = x.top * y.bottom, x.bottom * y.top
    if facts.at_least(bottom, 1):
        return _quotient(top, bottom)
    return _quotient(-top, -bottom) if facts.at_least(-1, bottom) else Opaque()


def _quotient(top: Dim, bottom: Dim) -> Element:
    if top // bottom * bottom == top:
        whole = top // bottom
        return whole if isinstance(whole, Expr) else float(whole)
    return Ratio(top, bottom, exact=isinstance(bottom, int) and bottom.bit_count() == 1)


def to_integer(facts: Facts, element: Element, mode: str) -> Dim | Opaque:
    """Round by `floor`, `ceil` or `trunc`."""
    if isinstance(element, Dim):
        return element
    if isinstance(element, float) and math.isfinite(element):
        return int(getattr(math, mode)(element))
    if not isinstance(element, Ratio):
        return Opaque()
    top, bottom = element.top, element.bottom
    if mode == "trunc" and facts.at_least(top, 0):
        mode = "floor"
    if (mode != "ceil" and not element.floors) or (mode != "floor" and not element.ceils):
        return Opaque()
    facts.assume_at_least(_SAFE_NUMERATOR, top)
    if mode == "trunc":
        return divide_truncating(facts, top, bottom)
    return (top if mode == "floor" else top + bottom - 1) // bottom
