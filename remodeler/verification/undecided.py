"""Numbers that give a chosen answer to every comparison, to force the branches that test them."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

_COMPARISONS = "eq ne lt le gt ge bool"
_ARITHMETIC = """add radd sub rsub mul rmul truediv rtruediv floordiv rfloordiv mod rmod pow neg abs
    round"""
_MOST_ANSWERS = 1000  # and then the true ones, so that a loop ends


def with_every_answer(value: Any, answer: bool) -> Any:
    """A number, list or array like this one. So is every result of arithmetic on it."""
    asked = count()

    def comparison(own: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *sides: answer if next(asked) < _MOST_ANSWERS else own(*sides)

    def arithmetic(own: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *sides: wrapped(own(*sides))

    def subclass(kind: type) -> type:
        methods = {
            f"__{name}__": make(getattr(kind, f"__{name}__"))
            for names, make in ((_COMPARISONS, comparison), (_ARITHMETIC, arithmetic))
            for name in names.split()
        }
        return type(kind.__name__, (kind,), methods | {"__hash__": kind.__hash__})

    kinds = {int: subclass(int), float: subclass(float)}

    def wrapped(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            return np.array(wrapped(part.tolist()), object).reshape(part.shape)
        if isinstance(part, list):
            return [wrapped(each) for each in part]
        return kinds[type(part)](part) if type(part) in kinds else part

    return wrapped(value)
