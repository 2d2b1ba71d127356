"""`tract_assert [label:] EXPR OP EXPR`, the one extension that has a meaning here."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from remodeler.dims import Dim, DimSyntaxError, parse_dim
from remodeler.dims.conditions import Comparison

_HEAD = re.compile(r"\s*tract_assert\b\s*(?:(?P<label>[A-Za-z_][A-Za-z0-9_]*)\s*:)?")
_COMPARISON = re.compile(r"(<=|>=|==|<|>)")
_WORD = re.compile(r"\b[A-Za-z_][A-Za-z0-9_]*\b(?!\s*\()")


class Assertion(NamedTuple):
    """True where `margin` is at least 0, or for an equality, exactly 0."""

    label: str | None
    margin: Dim
    is_equality: bool

    @property
    def condition(self) -> Comparison:
        return Comparison(self.margin, "==" if self.is_equality else ">=")

    @property
    def margins(self) -> tuple[Dim, ...]:
        """The dims that must all be at least 0."""
        return (self.margin, -self.margin) if self.is_equality else (self.margin,)


@lru_cache(maxsize=1024)
def parse_assertion(extension: str) -> Assertion | None:
    """None for any other extension. A malformed assertion raises `DimSyntaxError`."""
    head = _HEAD.match(extension)
    if head is None:
        return None
    body = extension[head.end() :]
    if not body.isascii():
        raise DimSyntaxError("only ASCII is allowed")
    # tract writes integer division with one slash.
    parts = _COMPARISON.split(re.sub("//?", "//", body.upper()))
    if len(parts) != 3:
        raise DimSyntaxError("expected one comparison: `<=`, `>=`, `==`, `<` or `>`")
    left, op, right = parse_dim(parts[0]), parts[1], parse_dim(parts[2])
    margin = right - left if op.startswith("<") else left - right
    return Assertion(head["label"], margin - 1 if op in ("<", ">") else margin, op == "==")


def asserted_symbols(extension: str) -> list[str]:
    """Every symbol that an assertion names, also one that cancels out."""
    head = _HEAD.match(extension)
    words = _WORD.findall(extension, head.end()) if head else []
    return list(dict.fromkeys(word.upper() for word in words))


def respell(extension: str, spelling: Callable[[str], object]) -> str:
    """The extension as it was typed, but for its symbols."""
    if head := _HEAD.match(extension):
        body = _WORD.sub(lambda word: str(spelling(word[0].upper())), extension[head.end() :])
        return head[0] + body
    return _WORD.sub(lambda word: str(spelling(word[0])), extension)
