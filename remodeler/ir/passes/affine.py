"""Finds arithmetic by a constant for each channel, which a neighbouring layer can absorb."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from remodeler.ir import ops
from remodeler.ir.builder import constant
from remodeler.ir.dtypes import is_float, numpy_dtype
from remodeler.ir.graph import Array, Tensor


class Affine(NamedTuple):
    """`x * scale + shift`. Each is a float64 vector, with one element or one for each channel."""

    x: Tensor
    scale: Array
    shift: Array

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())


def as_affine(op: ops.Op, inputs: tuple[Tensor, ...], axis: int) -> Affine | None:
    """`axis` is that of the channels, and may count from the end."""
    if not isinstance(op, ops.Binary):
        return None
    is_first = inputs[0].data is None
    x, other = inputs if is_first else inputs[::-1]
    if other.data is None or not is_float(x.dtype) or not -x.rank <= axis < x.rank:
        return None
    size = other.data.size
    if size != 1 and not size == other.shape[axis] == x.shape[axis]:
        return None
    values = other.data.astype(np.float64).reshape(-1)
    one, zero = np.ones(1), np.zeros(1)
    if not (size and np.isfinite(values).all()):
        return None
    match op.function:
        case "add":
            return Affine(x, one, values)
        case "sub":
            return Affine(x, one, -values) if is_first else Affine(x, -one, values)
        case "mul":
            return Affine(x, values, zero)
        case "div" if is_first and values.all():
            return Affine(x, 1 / values, zero)
    return None


def wide(x: Tensor) -> Array:
    assert x.data is not None
    return x.data.astype(np.float64)


def narrowed(data: Array, like: Tensor, suffix: str = "") -> Tensor | None:
    """A constant of the dtype of `like`; None where that would overflow, or lose the small ones."""
    with np.errstate(all="ignore"):
        narrow = data.astype(numpy_dtype(like.dtype))
        error = np.abs(narrow.astype(np.float64) - data).max(initial=0)
        is_faithful = error <= np.abs(data).max(initial=0) / 2**8 < np.inf
    return constant(narrow, like.name + suffix) if is_faithful else None
