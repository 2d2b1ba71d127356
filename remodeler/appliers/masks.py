"""Tells a mask by its example, and makes the kinds of padding that callers send."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from remodeler.dims import name_of, symbols_of
from remodeler.model.naming import is_batch_name, suggests
from remodeler.model.signature import TensorSignature
from remodeler.model.spelling import quoted

_Array: TypeAlias = NDArray[Any]

MASKED_SCORE = -1e4  # the mildest that is added to a score to mask it

_NO_MASK = re.compile("(?i)(^|_)(ids?|types?|tokens?|segments?|labels?)$")


class Mask(NamedTuple):
    """An input with one value at real places, and another at padded ones."""

    kept: Any
    padding: Any
    axis: int  # along which it is padded
    is_sure: bool  # otherwise its example only looks like a mask, and callers may send other values
    has_rows: bool = True  # one for each sequence, and not a pattern of who attends to whom

    def is_padded(self, array: _Array) -> _Array:
        return np.asarray((array != 0) != bool(self.kept))

    def filled(self, array: _Array, is_padded: _Array) -> _Array:
        real = np.full(array.shape, self.kept, array.dtype) if self.has_rows else array
        return np.where(is_padded, np.array(self.padding, array.dtype), real)

    def with_short_rows(self, array: _Array, random: np.random.Generator) -> _Array:
        """A tail of each row is padding, since a model may take another path where none is."""
        places, _ = self._places_and_rows(array)
        rows = [1 if axis == self.axis else size for axis, size in enumerate(array.shape)]
        ends = random.integers((places.size + 1) // 2, places.size + 1, rows)
        return np.where(places < ends, array, np.array(self.padding, array.dtype))

    def paddings(self, name: str, array: _Array) -> Iterator[tuple[str, _Array]]:
        """Each with words for it. If `kept` is really the padding, the last two stand for the
        first two, so a wrong guess loses nothing.
        """
        places, rows = self._places_and_rows(array)
        length = places.size
        # A decoder's new tokens are the last places, and the padding must reach some of them.
        count = np.where(rows == 0, max(length - 2, 1), max(length // 3, 1))
        kinds = {
            "left padding": (places < count) & (length > 1),
            "an empty row": rows == rows.max(),
            "right padding": (places >= count) & (length > 1),
            "no padding": np.zeros(array.shape, bool),
        }
        for kind, is_padded in kinds.items():
            yield f"{kind} in {quoted(name)}", self.filled(array, is_padded)

    def rare_paddings(self, name: str, array: _Array) -> Iterator[tuple[str, _Array]]:
        places, _ = self._places_and_rows(array)
        kinds = {"gaps": places % 3 == 1, "one place": places > 0, "nothing": places >= 0}
        for kind, is_padded in kinds.items():
            yield f"{kind} in {quoted(name)}", self.filled(array, is_padded)

    def _places_and_rows(self, array: _Array) -> tuple[_Array, _Array]:
        grids = np.indices(array.shape, sparse=True)
        others = (grid for axis, grid in enumerate(grids) if axis != self.axis)
        return grids[self.axis], next(others, np.zeros(1, int))


def mask_in(
    tensor: TensorSignature, array: _Array, inputs: Sequence[TensorSignature]
) -> Mask | None:
    """What the example shows. Floats of one value may be a mask that is added, which it cannot."""
    if not (array.size and array.ndim) or array.dtype.kind not in "biufV":
        return None
    axis = _padded_axis(tensor)
    has_rows = not any(
        dim == tensor.shape[axis] or (i and size > 1)
        for i, (dim, size) in enumerate(zip(tensor.shape, array.shape, strict=True))
        if i != axis
    )
    is_float = array.dtype.kind in "fV"
    is_masked = array <= MASKED_SCORE if is_float else np.False_
    if is_masked.any() and (is_masked | (array == 0)).all():
        return Mask(0, array.min(), axis, True, has_rows)
    if not ((array == 0) | (array == 1)).all():
        return None
    rows = np.moveaxis(array != 0, axis, -1).reshape(-1, array.shape[axis])
    turns = (rows[:, 1:] != rows[:, :-1]).sum(1)
    kept = bool(rows[turns.argmin(), 0])  # a batch is padded to its longest row
    symbols = symbols_of(tensor.shape[axis])
    shapes = (other.shape for other in inputs if other.name != tensor.name)
    is_shared = any(symbols & symbols_of(dim) for shape in shapes for dim in shape)
    if array.dtype.kind == "b" or suggests(tensor.name, "mask"):
        return Mask(kept, not kept, axis, True, has_rows)
    if _NO_MASK.search(tensor.name) or not is_shared or (is_float and not has_rows):
        return None
    return Mask(kept, not kept, axis, bool(turns.max() == 1), has_rows)


def _padded_axis(tensor: TensorSignature) -> int:
    """The last that is no batch, and not only there to be broadcast."""
    axes = (
        axis
        for axis, dim in enumerate(tensor.shape)
        if dim != 1 and not is_batch_name(name_of(dim) or "")
    )
    return max(axes, default=len(tensor.shape) - 1)
