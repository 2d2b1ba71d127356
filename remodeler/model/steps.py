"""The steps between one of a model's tensors and the boundary.

Keys become steps in `resolve/lowering.py`. An applier knows these kinds of step, and no key. Each
axis index is that of the tensor as the step gets it, and is never negative.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple, TypeAlias

from remodeler.dims import Dim, maximum
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES
from remodeler.model.resizing import Side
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
    function: str  # `round`, or one of `postprocess.FUNCTIONS` but `mean`; `argmax` drops the axis
    axis: int
    rank: int
    dtype: str


@dataclass(frozen=True)
class Arithmetic:
    op: str  # `Mul` or `Add`
    number: float
    dtype: str


@dataclass(frozen=True)
class Clip:
    least: float
    greatest: float
    dtype: str


class Operand(NamedTuple):
    """Another of the model's own tensors, by its RAW position, after these steps."""

    position: int
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Mean:
    """The axis goes. Only places count where the `mask`, an input, is not 0; with none, it is 0."""

    axis: int
    dtype: str
    mask: Operand | None = None


@dataclass(frozen=True)
class TopK:
    axis: int
    count: int
    part: int  # 0 for the values, and 1 for their indices


class Taps(NamedTuple):
    """A side is made in `groups` of `block` pixels, each from a run of `count` in the frame."""

    groups: Dim
    block: int
    count: Dim  # type: ignore[assignment]


@dataclass(frozen=True)
class Resize:
    """The height and the width lie side by side, between the axes `before` and `after`.

    The pixels that count are picked as `source`, and become the floats of `target` only then.
    The result is held within the `limits`. With `antialias`, so is the first pass, which is along
    the width, as in Pillow.
    """

    before: tuple[Dim, ...]
    sides: tuple[Side, ...]
    after: tuple[Dim, ...]
    filter: str
    antialias: bool
    fill: float | None  # None where the frame covers all
    limits: tuple[int, int] | None
    source: str
    target: str
    is_static: bool = False  # whether each shape past the picking must be

    @property
    def radius(self) -> int:
        """That of the filter, in pixels."""
        return 2 if self.filter == "bicubic" else 1

    @property
    def sharpness(self) -> float:
        """The `a` of Keys' cubic, on which Pillow and OpenCV differ."""
        return -0.5 if self.antialias else -0.75

    @property
    def counts(self) -> tuple[Dim, Dim]:
        """How many values the axes before hold, and those after."""
        return prod(self.before), prod(self.after)

    def taps(self, side: Side) -> Taps:
        size = side.size
        if self.filter == "nearest":
            return Taps(size, 1, 1)
        if not self.antialias:
            return Taps(size, 1, 2 * self.radius)
        assert isinstance(size, int)
        # Wide filters overlap, so neighbours share one run.
        block = max(each for each in range(1, 17) if size % each == 0)
        span = (block - 1) * side.source + 2 * self.radius * maximum(side.source, side.scaled)
        return Taps(size // block, block, span // side.scaled + 2)


@dataclass(frozen=True)
class Decoding:
    """Each operand is an output, as float32 [batch, candidates, its own places].

    `sides` are the height and the width of the image, if the boxes go back to its frame.
    """

    boxes: Operand
    scores: Operand
    objectness: Operand | None
    format: str
    is_relative: bool
    sides: tuple[Side, ...]
    classes: int
    min_score: float
    iou: float | None
    across_classes: bool
    limit: int
    is_unrolled: bool = False  # for a converter that takes no loop


@dataclass(frozen=True)
class Detect:
    """It reads its operands, and not the tensor that it is applied to."""

    decoding: Decoding
    part: int  # of `detections.RESULTS`


Step: TypeAlias = (
    Cast
    | AddAxes
    | DropAxes
    | Transpose
    | Reverse
    | Normalize
    | Resize
    | Pick
    | Slice
    | Apply
    | Arithmetic
    | Clip
    | Mean
    | TopK
    | Detect
)


def inverse(step: Step) -> Step:
    """The step that undoes a cast, a change of axes or of size. Any other is given back."""
    match step:
        case Cast(source, target):
            return Cast(target, source)
        case AddAxes(axes):
            return DropAxes(axes)
        case DropAxes(axes):
            return AddAxes(axes)
        case Transpose(order):
            return Transpose(tuple(map(order.index, range(len(order)))))
        case Resize(sides=sides):
            back = tuple(Side(side.size, side.source, 0, side.source) for side in sides)
            types = {"source": step.target, "target": step.source}
            return replace(step, sides=back, filter="nearest", limits=None, **types)  # type: ignore[arg-type]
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
        case TopK(axis, count):
            dims[axis] = count
        case Resize(before, sides, after):
            return (*before, *(side.size for side in sides), *after)
        case Pick(axis) | Apply("argmax", axis) | Mean(axis):
            del dims[axis]
    return tuple(dims)


def dtype_after(step: Step, dtype: str) -> str:
    match step:
        case Cast(_, target) | Resize(target=target):
            return target
        case Apply("argmax") | TopK(part=1):
            return "int64"
    return dtype
