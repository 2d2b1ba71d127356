"""Draws small choices in a way that Hypothesis can shrink."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")


class Dice:
    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw

    def chance(self, one_in: int) -> bool:
        return self.draw(st.integers(1, one_in)) == one_in

    def one(self, items: Iterable[T]) -> T:
        return self.draw(st.sampled_from(list(items)))

    def some(self, items: Iterable[T]) -> list[T]:
        listed = list(items)
        return self.draw(st.lists(st.sampled_from(listed), unique=True)) if listed else []

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return list(self.draw(st.permutations(list(items))))
