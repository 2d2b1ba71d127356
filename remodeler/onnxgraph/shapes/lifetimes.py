"""Finds the last use of each value in a schedule."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from typing import TypeVar

_Name = TypeVar("_Name", bound=Hashable)


def last_uses(
    steps: Sequence[tuple[Iterable[_Name], Iterable[_Name]]], kept: Container[_Name] = ()
) -> list[list[_Name]]:
    """For each step, given as (reads, writes), the values that no later step needs.

    A value that nothing reads ends at the step that writes it. Those in `kept` never end.
    """
    last: dict[_Name, int] = {}
    for position, (reads, writes) in enumerate(steps):
        for name in (*reads, *writes):
            last[name] = position
    ending: list[list[_Name]] = [[] for _ in steps]
    for name, position in last.items():
        if name not in kept:
            ending[position].append(name)
    return ending
