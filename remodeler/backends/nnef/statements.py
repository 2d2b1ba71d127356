"""Statements whose tensors have no names yet, and the one conversion of values to NNEF's."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from remodeler.backends.nnef.registry import Inexpressible
from remodeler.dims import Expr
from remodeler.ir.graph import Tensor
from remodeler.model.spelling import quoted

# Pieces of text, between which each tensor stands for its identifier.
Text: TypeAlias = list[str | Tensor]

TRACT_TYPES = {
    "bool": "bool",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{u}int{bits}": f"{u or 'i'}{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}


class Statement(NamedTuple):
    results: tuple[Tensor, ...]
    text: Text


class Fragment(NamedTuple):
    """The body of a loop. Its parameters and results keep their names."""

    name: str
    parameters: Sequence[Tensor]
    statements: Sequence[Statement]
    results: Sequence[Tensor]


def tract_type(dtype: str) -> str:
    if dtype not in TRACT_TYPES:
        raise Inexpressible(f"tract has no {dtype}")
    return TRACT_TYPES[dtype]


def generic_type(dtype: str) -> str:
    """NNEF itself tells only three kinds of number apart."""
    return {"b": "logical", "f": "scalar"}.get(tract_type(dtype)[0], "integer")


def joined(texts: Iterable[Text], separator: str = ", ") -> Text:
    return [piece for text in texts for piece in (separator, *text)][1:]


def value_text(value: object, spell: Callable[[Expr], Text]) -> Text:
    """An input or an attribute. A list is an array, and a tuple a tuple."""
    match value:
        case Tensor(data=np.ndarray() as data, dtype="float32", shape=()) if np.isfinite(data):
            return value_text(float(data), spell)
        case Tensor():
            return [value]
        case Expr():
            return spell(value)
        case bool() | np.bool_():
            return ["true" if value else "false"]
        case int() | np.integer():
            return [str(value)]
        case float() | np.floating() if not np.isnan(value):
            # Without a point, it would be read as an integer.
            return [re.sub(r"^(-?\d+)e", r"\1.0e", str(np.float32(value)))]
        case str() if value.isprintable() and not set(value) & set("'\"\\"):
            return [f"'{value}'"]
        case list() | tuple():
            opening, closing = "[]" if isinstance(value, list) else "()"
            return [opening, *joined(value_text(item, spell) for item in value), closing]
    raise Inexpressible(f"NNEF cannot spell the value {quoted(value)}")


def needed(statements: Sequence[Statement], results: Iterable[Tensor]) -> list[Statement]:
    """The statements that these results depend on."""
    wanted, kept = set(results), []
    for statement in reversed(statements):
        if not wanted.isdisjoint(statement.results):
            wanted.update(piece for piece in statement.text if isinstance(piece, Tensor))
            kept.append(statement)
    return kept[::-1]
