"""Defines the base class of the ops, and the checks that their type rules share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import TypeVar

from remodeler.dims import Dim, Expr, maximum, minimum
from remodeler.ir.graph import InvalidGraph, Shape, Tensor

_T = TypeVar("_T")


def need(condition: object, rule: str) -> None:
    if not condition:
        raise InvalidGraph(rule)


def operands(inputs: Sequence[Tensor], least: int, most: int | None = None) -> Sequence[Tensor]:
    need(least <= len(inputs) <= (most or least), f"it cannot take {len(inputs)} inputs")
    return inputs


def need_axes(tensor: Tensor, *axes: int) -> None:
    fits = all(0 <= axis < tensor.rank for axis in axes) and len(set(axes)) == len(axes)
    need(fits, f"the axes {list(axes)} do not fit rank {tensor.rank}")


def need_equal(a: Dim, b: Dim, what: str) -> None:
    """Dims that differ in form may still be one size, so only a proven difference counts."""
    if a != b and not isinstance(a - b, Expr):
        raise InvalidGraph(f"{what} are {a} and {b}")


def common_dtype(tensors: Iterable[Tensor]) -> str:
    dtypes = sorted({tensor.dtype for tensor in tensors})
    need(len(dtypes) == 1, f"its operands mix {' and '.join(dtypes)}")
    return dtypes[0]


def volume(dims: Iterable[Dim]) -> Dim:
    return prod(dims)


def with_axis(items: Sequence[_T], axis: int, item: _T) -> tuple[_T, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def broadcast(shapes: Iterable[Shape]) -> Shape:
    """Operands have one rank, or are scalars. An axis of size 1 stretches."""
    shaped = [shape for shape in shapes if shape]
    need(len({len(shape) for shape in shaped}) <= 1, "its operands differ in rank")
    return tuple(_stretched(sizes) for sizes in zip(*shaped, strict=True))


def _stretched(sizes: Iterable[Dim]) -> Dim:
    others = list(dict.fromkeys(size for size in sizes if size != 1))
    fixed = [size for size in others if isinstance(size, int)]
    need(len(fixed) <= 1, f"the sizes {fixed} do not broadcast")
    if fixed or len(others) <= 1:
        return (fixed or others or [1])[0]
    return maximum(*others) * minimum(*others, 1)  # 0 against 1 gives 0
