"""The steps between one of a model's tensors and the boundary.

Keys become steps in `resolve/lowering.py`. An applier knows these kinds of step, and no key. Each
axis index is that of the tensor as the step gets it, and is never negative.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from remodeler.dims import Dim
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES
from remodeler.model.signature import Shape, without_axes
from remodeler.model.transforms import Normalization


@dataclass(frozen=True)
class Cast:
    source: str
    target: str

    @property
    def saturates(self) -> bool:
        """A float is cut towards 0 and stops at the ends of an integer type. NaN becomes 0."""
        return self.source in FLOATS and self.target in INTEGER_RANGES and self.target != "bool"


@dataclass(frozen=True)
class AddAxes:
    axes: tuple[int, ...]  # their places in the result, ascending


@dataclass(frozen=True)
class DropAxes:
    axes: tuple[int, ...]  # ascending; each has size 1


@dataclass(frozen=True)
class Transpose:
    order: tuple[int, ...]


@dataclass(frozen=True)
class Reverse:
    axis: int
    size: int


@dataclass(frozen=True)
class Normalize:
    by: Normalization
    axis: int | None  # along which its lists run
    rank: int
    dtype: str

    def shape_of(self, numbers: tuple[float, ...]) -> tuple[int, ...]:
        """The shape in which they broadcast over the tensor."""
        return (
            () if len(numbers) == 1 else (len(numbers), *[1] * (self.rank - (self.axis or 0) - 1))
        )


@dataclass(frozen=True)
class Pick:
    """One place, and the axis goes. Like a slice's ends, the index may count from the end."""

    axis: int
    index: Dim


@dataclass(frozen=True)
class Slice:
    axis: int
    start: Dim | None
    stop: Dim | None
    size: Dim | None  # of the result


@dataclass(frozen=True)
class Apply:
    function: str  # one of `transforms.FUNCTIONS`; `argmax` drops the axis
    axis: int
    rank: int


Step: TypeAlias = Cast | AddAxes | DropAxes | Transpose | Reverse | Normalize | Pick | Slice | Apply


def inverse(step: Step) -> Step:
    """The step that undoes a cast or a change of axes. Any other is given back as it is."""
    match step:
        case Cast(source, target):
            return Cast(target, source)
        case AddAxes(axes):
            return DropAxes(axes)
        case DropAxes(axes):
            return AddAxes(axes)
        case Transpose(order):
            return Transpose(tuple(map(order.index, range(len(order)))))
    return step


def shape_after(step: Step, shape: Shape) -> Shape:
    dims = list(shape)
    match step:
        case AddAxes(axes):
            for axis in axes:
                dims.insert(axis, 1)
        case DropAxes(axes):
            return without_axes(shape, axes)
        case Transpose(order):
            dims = [shape[axis] for axis in order]
        case Slice(axis, size=size) if dims[axis] is not None:
            dims[axis] = size
        case Pick(axis) | Apply("argmax", axis):
            del dims[axis]
    return tuple(dims)


def dtype_after(step: Step, dtype: str) -> str:
    match step:
        case Cast(_, target):
            return target
        case Apply("argmax"):
            return "int64"
    return dtype
