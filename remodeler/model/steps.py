"""The steps between one of a model's tensors and the boundary.

Keys become steps in `resolve/lowering.py`. An applier knows these kinds of step, and no key. Each
axis index is that of the tensor as the step gets it, and is never negative.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from remodeler.dims import Dim
from remodeler.model.signature import Shape, without_axes


@dataclass(frozen=True)
class Cast:
    source: str
    target: str


@dataclass(frozen=True)
class AddAxes:
    axes: tuple[int, ...]  # their places in the result, ascending


@dataclass(frozen=True)
class DropAxes:
    axes: tuple[int, ...]  # ascending; each has size 1


Step: TypeAlias = Cast | AddAxes | DropAxes


def inverse(step: Step) -> Step:
    """For the steps that an input may take."""
    match step:
        case Cast(source, target):
            return Cast(target, source)
        case AddAxes(axes):
            return DropAxes(axes)
        case DropAxes(axes):
            return AddAxes(axes)


def shape_after(step: Step, shape: Shape) -> Shape:
    dims: list[Dim | None] = list(shape)
    match step:
        case AddAxes(axes):
            for axis in axes:
                dims.insert(axis, 1)
        case DropAxes(axes):
            return without_axes(shape, axes)
    return tuple(dims)


def dtype_after(step: Step, dtype: str) -> str:
    return step.target if isinstance(step, Cast) else dtype
