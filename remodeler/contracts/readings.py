"""Works out how to read each symbol's size from the shapes of the inputs."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.dims import Dim, name_of, solve, symbol, symbols_of
from remodeler.model.signature import Shape


class Reading(NamedTuple):
    """Where a symbol's size comes from: `formula` of one axis, and of symbols read before."""

    symbol: str
    input: str
    axis: int
    formula: Dim


AXIS_SIZE = "axis_size"  # the axis in a formula; lowercase, so that no registry can name it


def read_sizes(shapes: dict[str, Shape]) -> dict[str, Reading]:
    """How to get each symbol's size from tensors of these shapes, in the order to do it."""
    axes = [(n, i, dim) for n, shape in shapes.items() for i, dim in enumerate(shape) if dim]
    found: dict[str, Reading] = {}
    axes.sort(key=lambda axis: (name_of(axis[2]) is None, len(symbols_of(axis[2]))))
    for input, axis, dim in axes:
        unread = [name for name in symbols_of(dim) if name not in found]
        formula = solve(dim, unread[0], symbol(AXIS_SIZE)) if len(unread) == 1 else None
        if formula is not None:
            found[unread[0]] = Reading(unread[0], input, axis, formula)
    return found
