"""A value records what is known of a tensor's type, shape and contents, or of a container."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Literal, TypeAlias

from remodeler.dims import Dim, Expr
from remodeler.onnxgraph.file.dtypes import INT32, INT64, UNDEFINED
from remodeler.onnxgraph.file.protos import TensorProto, TypeProto
from remodeler.onnxgraph.shapes.constants import decode

if TYPE_CHECKING:
    from remodeler.onnxgraph.shapes.symbols import Origin

Shape: TypeAlias = tuple[Dim, ...]
# None marks a dim that is not known. The engine turns it into a fresh symbol.
PartialShape: TypeAlias = tuple[Dim | None, ...]

MAX_COMPUTED = 128  # the most elements of a tensor whose contents are worked out
_MAX_OPAQUE = 16


class Opaque:
    """An element known only at run time. The same object stands for the same number."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Comparison:
    """A boolean element that depends on sizes: `difference` stands in this relation to 0."""

    relation: Literal["==", "!=", ">="]
    difference: Dim


@dataclass(frozen=True, slots=True)
class Ratio:
    """A float element at, or a rounding error away from, `top / bottom`, where `bottom` > 0."""

    top: Dim
    bottom: Dim
    exact: bool = True
    floors: bool = True  # whether its floor is that of the true quotient
    ceils: bool = True


Element: TypeAlias = Dim | float | Ratio | Comparison | Opaque
Elements: TypeAlias = tuple[Element, ...]


class Tensor:
    """`shape` is None where even the rank is unknown, and `lost_at` then says why.

    Two names share one `Tensor` object only if they hold the same data.
    """

    __slots__ = ("_elements", "_stored", "dtype", "has_no_zero", "lost_at", "negates", "shape")

    def __init__(
        self, dtype: int, shape: PartialShape | None, elements: Elements | None = None
    ) -> None:
        self.dtype = dtype
        self.shape: Shape | None = shape  # type: ignore[assignment]  # see `PartialShape`
        self.lost_at: Origin | None = None
        self.has_no_zero = False  # known even where the elements are too many to follow
        self.negates: Tensor | None = None  # the mask of which this is the opposite
        self._elements = elements
        self._stored: TensorProto | None = None

    @classmethod
    def stored(cls, proto: TensorProto) -> Tensor:
        tensor = cls(proto.data_type, tuple(proto.dims[:]))
        tensor._stored = proto
        return tensor

    @property
    def elements(self) -> Elements | None:
        """The contents in row-major order, for the small tensors that shapes are computed from."""
        if self._elements is None:
            if self._stored is not None:
                self._elements, self._stored = decode(self._stored), None
            if self._elements is None and self.dtype in (INT64, INT32):
                count = static_count(self.shape)
                if count is not None and count <= _MAX_OPAQUE:
                    self._elements = tuple([Opaque() for _ in range(count)])
        return self._elements

    @property
    def has_symbolic_elements(self) -> bool:
        return self._elements is not None and Expr in map(type, self._elements)

    def mapped(self, change: Callable[[Dim], Dim]) -> Tensor:
        """The same tensor, with `change` applied to each dim of its shape and its contents."""
        elements = self._elements
        if self.shape is None or self._stored is not None:
            return self
        if elements is not None:
            elements = tuple([change(e) if isinstance(e, Dim) else e for e in elements])
        shape = tuple(map(change, self.shape))
        if shape == self.shape and elements == self._elements:
            return self
        return Tensor(self.dtype, shape, elements)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {self.shape})"


@dataclass(frozen=True, slots=True, eq=False)
class TensorList:
    """An ONNX sequence. `shape` is what all its tensors have in common."""

    dtype: int
    shape: PartialShape | None
    length: Dim | None
    items: tuple[Tensor, ...] | None = None

    @classmethod
    def of(cls, dtype: int, items: tuple[Tensor, ...]) -> TensorList:
        shape: PartialShape | None = items[0].shape if items else None
        for item in items[1:]:
            shape = common_shape(shape, item.shape)
        return cls(dtype, shape, len(items), items)

    def mapped(self, change: Callable[[Dim], Dim]) -> TensorList:
        return TensorList(
            self.dtype,
            self.shape and tuple(None if dim is None else change(dim) for dim in self.shape),
            None if self.length is None else change(self.length),
            self.items and tuple(item.mapped(change) for item in self.items),
        )


@dataclass(frozen=True, slots=True, eq=False)
class Maybe:
    """An ONNX optional."""

    content: Value

    def mapped(self, change: Callable[[Dim], Dim]) -> Maybe:
        return replace(self, content=self.content.mapped(change))


@dataclass(frozen=True, slots=True, eq=False)
class Foreign:
    """A type that is passed along as it is, such as a map."""

    proto: TypeProto

    def mapped(self, change: Callable[[Dim], Dim]) -> Foreign:
        return self


Value: TypeAlias = Tensor | TensorList | Maybe | Foreign


def static_count(shape: PartialShape | None) -> int | None:
    """The number of elements, where it is a constant."""
    if shape is None:
        return None
    for dim in shape:
        if not isinstance(dim, int):
            return None
    return prod(shape)  # type: ignore[arg-type]


def product(dims: Shape | list[Dim]) -> Dim:
    return prod(dims)


def common_shape(
    a: PartialShape | None,
    b: PartialShape | None,
    pick: Callable[[Dim, Dim], Dim | None] = lambda x, y: x if x == y else None,
) -> PartialShape | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(None if x is None or y is None else pick(x, y) for x, y in zip(a, b, strict=True))


def either(a: Value, b: Value, pick: Callable[[Dim, Dim], Dim | None]) -> Value:
    """What holds of a value that is `a` or `b`. `pick` settles each pair of dims."""
    if a is b:
        return a
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return Tensor(a.dtype or b.dtype, common_shape(a.shape, b.shape, pick))
    if isinstance(a, TensorList) and isinstance(b, TensorList):
        shapes = [side.shape for side in (a, b) if side.length != 0] or [None]
        length = None if a.length is None or b.length is None else pick(a.length, b.length)
        return TensorList(a.dtype or b.dtype, common_shape(shapes[0], shapes[-1]), length)
    if isinstance(a, Maybe) and isinstance(b, Maybe):
        return Maybe(either(a.content, b.content, pick))
    return a if isinstance(a, Foreign) else Tensor(UNDEFINED, None)
