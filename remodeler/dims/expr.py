"""Polynomials in normal form: their arithmetic and their text."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import gcd
from typing import Literal, TypeAlias

Operator: TypeAlias = Literal["//", "%", "min", "max"]
# A product of factors, sorted. A factor is a symbol's name or a `Call`.
Monomial: TypeAlias = tuple[str, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


class Call(str):
    """A factor that is no polynomial. It is its own text, so it sorts and hashes like a name."""

    op: Operator
    args: tuple[Dim, ...]

    def __new__(cls, op: Operator, args: tuple[Dim, ...]) -> Call:
        if op in ("min", "max"):
            text = f"{op}({', '.join(map(str, args))})"
        else:
            text = op.join(map(_operand_text, args))
        call = super().__new__(cls, text)
        call.op, call.args = op, args
        return call

    def __getnewargs__(self) -> tuple[Operator, tuple[Dim, ...]]:  # type: ignore[override]
        return self.op, self.args

    @property
    def constant_divisor(self) -> int | None:
        divisor = self.args[-1]
        return divisor if self.op == "//" and isinstance(divisor, int) else None


class Expr:
    """A polynomial that is not constant. Build one from `symbol` with Python's operators."""

    __slots__ = ("_hash", "_symbols", "_text", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash = hash(terms)
        self._text: str | None = None
        self._symbols: frozenset[str] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Expr], tuple[Terms]]:
        return Expr, (self.terms,)  # another process hashes strings differently

    def __str__(self) -> str:
        if self._text is None:
            self._text = _sum_text(_with_remainders(self))
        return self._text

    __repr__ = __str__

    def __add__(self, other: Dim) -> Dim:
        return _sum(self, other) if other else self

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        return _product(self, other) if other else 0

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        if isinstance(other, Expr):
            return _divide_by_expr(self, other)
        return _divide_by_int(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return _divide_by_expr(other, self)

    def __mod__(self, other: Dim) -> Dim:
        if isinstance(other, Expr):
            return _remainder_by_expr(self, other)
        # Kept as a difference, so that `T + (-T)%8` shows itself a multiple of 8.
        return self - other * (self // other)

    def __rmod__(self, other: int) -> Dim:
        return _remainder_by_expr(other, self)


Dim: TypeAlias = int | Expr
Sizes: TypeAlias = dict[str, int]  # by symbol


def symbol(name: str) -> Expr:
    """The dim that is this one factor."""
    return Expr((((name,), 1),))


def name_of(dim: Dim | None) -> str | None:
    """The name of a bare symbol; None for any other dim."""
    factor = lone_factor(dim)
    return None if isinstance(factor, Call) else factor


def lone_factor(dim: Dim | None) -> str | None:
    if isinstance(dim, Expr) and len(dim.terms) == 1:
        monomial, coefficient = dim.terms[0]
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def symbols_of(dim: Dim | None) -> frozenset[str]:
    if not isinstance(dim, Expr):
        return frozenset()
    if dim._symbols is None:
        found: set[str] = set()
        for monomial, _ in dim.terms:
            for factor in monomial:
                if isinstance(factor, Call):
                    found.update(*map(symbols_of, factor.args))
                else:
                    found.add(factor)
        dim._symbols = frozenset(found)
    return dim._symbols


def terms_of(dim: Dim) -> Terms:
    if isinstance(dim, Expr):
        return dim.terms
    return (((), dim),) if dim else ()


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    """The sum of the terms, in normal form."""
    merged: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        merged[monomial] = merged.get(monomial, 0) + coefficient
    kept = sorted([term for term in merged.items() if term[1]])
    if kept and kept[-1][0]:
        return Expr(tuple(kept))
    return kept[0][1] if kept else 0


# A model repeats the same few dims in every layer, so each operation remembers its results.
@lru_cache(maxsize=4096, typed=True)
def _sum(a: Expr, b: Dim) -> Dim:
    return from_terms(a.terms + terms_of(b))


@lru_cache(maxsize=4096, typed=True)
def _product(a: Expr, b: Dim) -> Dim:
    if not isinstance(b, Expr):
        return Expr(tuple([(m, c * b) for m, c in a.terms]))
    return from_terms((tuple(sorted(m + n)), c * d) for m, c in a.terms for n, d in b.terms)


@lru_cache(maxsize=4096)
def _divide_by_int(dividend: Expr, divisor: int) -> Dim:
    if divisor == 0:
        raise ZeroDivisionError(f"{dividend} is divided by zero")
    if divisor < 0:
        return -dividend // -divisor
    # Whole multiples leave the division. Coefficients keep their sign; the constant ends up >= 0.
    whole = from_terms(
        (m, -(-c // divisor) if m and c < 0 else c // divisor) for m, c in dividend.terms
    )
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    coefficients = [c for m, c in rest.terms if m]
    if coefficients[0] < 0:
        return whole - (divisor - 1 - rest) // divisor
    common = gcd(divisor, *coefficients)
    if common > 1:
        return whole + from_terms((m, c // common) for m, c in rest.terms) // (divisor // common)
    for monomial, coefficient in rest.terms:
        inner = monomial[0] if len(monomial) == 1 and coefficient == 1 else None
        if isinstance(inner, Call) and (by := inner.constant_divisor):
            # (a//b + k)//c is (a + b*k)//(b*c): a stack of strides stays one division.
            return whole + (inner.args[0] + (rest - symbol(inner)) * by) // (by * divisor)
    return whole + symbol(Call("//", (rest, divisor)))


@lru_cache(maxsize=4096)
def _divide_by_expr(dividend: Dim, divisor: Expr) -> Dim:
    exact = _exact_quotient(dividend, divisor)
    if exact is not None:
        return exact
    # What every term on both sides shares cancels: (B*T)//(2*B) is T//2.
    terms = terms_of(dividend) + divisor.terms
    shared = terms[0][0]
    for monomial, _ in terms:
        shared = _without(shared, _without(shared, monomial))
    scale = gcd(*(c for _, c in terms))
    if not shared and scale == 1:
        return symbol(Call("//", (dividend, divisor)))
    top, bottom = (
        from_terms((_without(m, shared), c // scale) for m, c in terms_of(side))
        for side in (dividend, divisor)
    )
    return top // bottom


def _remainder_by_expr(dividend: Dim, divisor: Expr) -> Dim:
    if _exact_quotient(dividend, divisor) is not None:
        return 0
    return symbol(Call("%", (dividend, divisor)))


def _exact_quotient(dividend: Dim, divisor: Expr) -> Dim | None:
    """Long division, where it leaves nothing over."""
    lead, scale = max(divisor.terms, key=_degree_order)
    quotient: Dim = 0
    for _ in range(2 * len(terms_of(dividend))):
        monomial, coefficient = max(terms_of(dividend), key=_degree_order)
        if coefficient % scale or _without(lead, monomial):
            return None
        step = from_terms([(_without(monomial, lead), coefficient // scale)])
        quotient, dividend = quotient + step, dividend - step * divisor
        if dividend == 0:
            break
    return quotient if dividend == 0 else None


def _degree_order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0]


def _without(monomial: Monomial, factors: Monomial) -> Monomial:
    left = list(monomial)
    for factor in factors:
        if factor in left:
            left.remove(factor)
    return tuple(left)


def _with_remainders(expr: Expr) -> Terms:
    """The terms to print: `T - 8*(T//8)` reads better as `T%8`."""
    shown: Dim = expr
    for monomial, coefficient in expr.terms:
        call = monomial[0] if len(monomial) == 1 else None
        if isinstance(call, Call) and (by := call.constant_divisor) and coefficient % by == 0:
            difference = call.args[0] - by * symbol(call)
            shorter = shown + coefficient // by * (difference - symbol(Call("%", call.args)))
            if len(terms_of(shorter)) < len(terms_of(shown)):
                shown = shorter
    return terms_of(shown)


def _sum_text(terms: Terms) -> str:
    text = ""
    for monomial, coefficient in sorted(terms, key=lambda term: (term[1] < 0, not term[0])):
        parts = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
        # A leading minus binds tighter than `//`, and `*` just as tight.
        alone = len(parts) + len(monomial) == 1 and (coefficient > 0 or bool(text))
        parts += [f"({f})" if _is_infix(f) and not alone else f for f in monomial]
        if text:
            text += " - " if coefficient < 0 else " + "
        elif coefficient < 0:
            text = "-"
        text += "*".join(parts)
    return text


def _operand_text(dim: Dim) -> str:
    if isinstance(dim, int):
        return str(dim) if dim >= 0 else f"({dim})"
    factor = lone_factor(dim)
    return f"({dim})" if factor is None or _is_infix(factor) else str(dim)


def _is_infix(factor: str) -> bool:
    return isinstance(factor, Call) and factor.op in ("//", "%")
