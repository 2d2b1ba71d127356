"""Parses a dim, with Python's precedence and without Python's `eval`."""

from __future__ import annotations

import re
from functools import lru_cache

from remodeler.dims.expr import Dim, symbol, terms_of
from remodeler.dims.rewrite import maximum, minimum

MAX_LENGTH = 1000
MAX_NESTING = 16
MAX_TERMS = 64
MAX_ARGUMENTS = 16
_MAX_EXPANDED_LENGTH = 4 * MAX_LENGTH
_MAX_NUMBER = 2**63

_TOKEN = re.compile(r"[0-9]+|[A-Za-z_][A-Za-z0-9_]*|//|\S")


class DimSyntaxError(ValueError):
    """The text is no dim expression, or is past the limits of one."""


@lru_cache(maxsize=4096)
def parse_dim(text: str) -> Dim:
    """Read `+ - * // %`, `min` and `max` over integers and symbols. Symbols keep their case."""
    if len(text) > MAX_LENGTH:
        raise DimSyntaxError(f"the expression is past the limit of {MAX_LENGTH} characters")
    parser = _Parser(text)
    try:
        dim = parser.sum(0)
    except ZeroDivisionError:
        raise DimSyntaxError("the expression divides by zero") from None
    if parser.next:
        raise parser.expected("an operator")
    return dim


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens: list[str] = ["", *reversed(_TOKEN.findall(text))]

    @property
    def next(self) -> str:
        return self.tokens[-1]

    def take(self, *choices: str) -> str | None:
        return self.tokens.pop() if self.next in choices else None

    def expected(self, what: str) -> DimSyntaxError:
        found = f"`{self.next}`" if self.next else "the end"
        hint = " (division is `//`)" if self.next == "/" else ""
        return DimSyntaxError(f"expected {what}, found {found}{hint}")

    def sum(self, depth: int) -> Dim:
        dim = self.product(depth)
        while op := self.take("+", "-"):
            other = self.product(depth)
            dim = _within_limits(dim + other if op == "+" else dim - other)
        return dim

    def product(self, depth: int) -> Dim:
        dim = self.operand(depth)
        while op := self.take("*", "//", "%"):
            if op != "*":
                depth += 1  # each division wraps all that came before it
            other = self.operand(depth)
            dim = _within_limits(
                dim * other if op == "*" else dim // other if op == "//" else dim % other
            )
        return dim

    def operand(self, depth: int) -> Dim:
        if depth > MAX_NESTING:
            raise DimSyntaxError(f"the expression is past the limit of {MAX_NESTING} levels")
        if sign := self.take("+", "-"):
            dim = self.operand(depth + 1)
            return -dim if sign == "-" else dim
        if self.take("("):
            return self.closed(self.sum(depth + 1))
        if not (self.next.isascii() and (self.next.isdigit() or self.next.isidentifier())):
            raise self.expected("a number or a symbol")
        word = self.tokens.pop()
        if word.isdigit():
            return _within_limits(int(word))
        if not self.take("("):
            return symbol(word)
        if word.lower() not in ("min", "max"):
            raise DimSyntaxError(f"`{word}` is no function; there are `min` and `max`")
        args = [self.sum(depth + 1)]
        while self.take(","):
            args.append(self.sum(depth + 1))
        if not 2 <= len(args) <= MAX_ARGUMENTS:
            raise DimSyntaxError(f"`{word.lower()}` takes 2 to {MAX_ARGUMENTS} arguments")
        return self.closed(_within_limits((minimum if word.lower() == "min" else maximum)(*args)))

    def closed(self, dim: Dim) -> Dim:
        if not self.take(")"):
            raise self.expected("`)`")
        return dim


def _within_limits(dim: Dim) -> Dim:
    """A short text can multiply out to a vast polynomial, so the size of each step is limited."""
    terms = terms_of(dim)
    if any(abs(coefficient) >= _MAX_NUMBER for _, coefficient in terms):
        raise DimSyntaxError("a number in the expression is past the limit of 64 bits")
    length = sum(len(factor) for monomial, _ in terms for factor in monomial)
    if len(terms) > MAX_TERMS or length > _MAX_EXPANDED_LENGTH:
        raise DimSyntaxError(
            f"multiplied out, the expression is past the limit of {MAX_TERMS} terms"
        )
    return dim
