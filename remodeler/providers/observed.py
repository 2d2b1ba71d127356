"""Checks a dim's proposed formula against the sizes that real runs gave."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from remodeler.dims import Dim, Sizes, evaluate, minimum, symbol

_ENOUGH_TO_FIT = 4  # two points make any line, so a fit needs more to mean something


class Run(NamedTuple):
    sizes: Sizes
    shapes: list[tuple[int, ...]]


def settle_dim(
    proposed: Sequence[Dim] | None, runs: Sequence[Run], output: int, axis: int
) -> Dim | None:
    """The first formula that agrees with every run; None where there is none."""
    if proposed is None:
        return None
    seen = [(run.sizes, run.shapes[output][axis]) for run in runs]
    greatest = max(size for _, size in seen)
    # A trace follows one side of `x[:limit]`, and the runs past the limit show the other.
    capped = [minimum(dim, greatest) for dim in proposed if not isinstance(dim, int)]
    # Or it follows the other side, or none. A limit shows as two sizes that give the same.
    limited = [
        minimum(symbol(name), greatest)
        for name in seen[0][0]
        if len({sizes[name] for sizes, size in seen if size == greatest}) > 1
    ]
    for dim in (*proposed, greatest, *capped, *_lines(seen), *_sums(seen), *limited):
        try:
            if all(evaluate(dim, sizes) == size for sizes, size in seen):
                return dim
        except ZeroDivisionError:
            continue
    return None


def _lines(seen: list[tuple[Sizes, int]]) -> Iterator[Dim]:
    for name in seen[0][0]:
        points = sorted({(sizes[name], size) for sizes, size in seen})
        (x, y), (far_x, far_y) = points[0], points[-1]
        if len(points) >= _ENOUGH_TO_FIT and far_x > x:
            yield (far_y - y) // (far_x - x) * (symbol(name) - x) + y


def _sums(seen: list[tuple[Sizes, int]]) -> Iterator[Dim]:
    """A cache with its new part, or any two inputs that are joined."""
    if len({size for _, size in seen}) >= _ENOUGH_TO_FIT:
        yield from (symbol(a) + symbol(b) for a, b in combinations(seen[0][0], 2))
