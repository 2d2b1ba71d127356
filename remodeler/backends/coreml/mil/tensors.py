"""Ops that make, move and pick values."""

from __future__ import annotations

from typing import Any

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.backends.coreml.mil.elementwise import Ops, axes_of

_SCATTERS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def _reshape(x: Array, shape: Array) -> Array:
    """A 0 stands for the input's size, counted from the last axis."""
    sizes = shape.tolist()
    return x.reshape([size or x.shape[i - len(sizes)] for i, size in enumerate(sizes)])


def _squeeze(x: Array, axes: Any = None) -> Array:
    named = axes_of(axes) or range(x.ndim)
    return x.squeeze(tuple(axis for axis in named if x.shape[axis] == 1))


def _concat(values: list[Array], axis: Any, interleave: Any = False) -> Any:
    parts = [np.atleast_1d(each) for each in values]
    joined = np.concatenate(parts, int(axis))
    if interleave:
        return np.stack(parts, int(axis) % joined.ndim + 1).reshape(joined.shape)
    return joined


def _split(x: Array, axis: Any, num_splits: Any = None, split_sizes: Any = None) -> list[Array]:
    if split_sizes is None:
        return np.split(x, int(num_splits), int(axis))
    if split_sizes.sum() != x.shape[axis]:
        raise ValueError(f"the parts {split_sizes.tolist()} do not make {x.shape[axis]}")
    return np.split(x, np.cumsum(split_sizes)[:-1], int(axis))


def _region(
    begin: Array, end: Array, stride: Any, begin_mask: Any, end_mask: Any, squeeze_mask: Any
) -> tuple[int | slice, ...]:
    def index(axis: int) -> int | slice:
        def is_set(mask: Any) -> bool:
            return mask is not None and bool(mask[axis])

        start = None if is_set(begin_mask) else int(begin[axis])
        if is_set(squeeze_mask):
            return start or 0
        stop = None if is_set(end_mask) else int(end[axis])
        return slice(start, stop, None if stride is None else int(stride[axis]))

    return tuple(map(index, range(len(begin))))


def _slice_by_index(
    x: Array,
    begin: Array,
    end: Array,
    stride: Any = None,
    begin_mask: Any = None,
    end_mask: Any = None,
    squeeze_mask: Any = None,
) -> Any:
    return x[_region(begin, end, stride, begin_mask, end_mask, squeeze_mask)]


def _slice_update(
    x: Array,
    update: Array,
    begin: Array,
    end: Array,
    stride: Any = None,
    begin_mask: Any = None,
    end_mask: Any = None,
    squeeze_mask: Any = None,
) -> Array:
    result = x.copy()
    result[_region(begin, end, stride, begin_mask, end_mask, squeeze_mask)] = update
    return result


def _slice_by_size(x: Array, begin: Array, size: Array) -> Array:
    starts = np.where(begin < 0, begin + x.shape, begin)
    ends = zip(starts, size, strict=True)
    return x[tuple(slice(start, None if n < 0 else start + n) for start, n in ends)]


def _gather(
    x: Array, indices: Array, axis: Any = 0, batch_dims: Any = 0, validate_indices: Any = False
) -> Any:
    if not batch_dims:
        return np.take(x, indices, int(axis))
    rows = zip(x, indices, strict=True)
    return np.stack([_gather(a, b, axis % x.ndim - 1, batch_dims - 1) for a, b in rows])


def _gather_nd(x: Array, indices: Array, batch_dims: Any = 0, validate_indices: Any = False) -> Any:
    if not batch_dims:
        return x[tuple(np.moveaxis(indices, -1, 0))]
    return np.stack([_gather_nd(a, b, batch_dims - 1) for a, b in zip(x, indices, strict=True)])


def _along_axis(indices: Array, axis: Any) -> tuple[Array, ...]:
    places = list(np.indices(indices.shape, sparse=True))
    places[int(axis)] = indices
    return tuple(places)


def _scattered(data: Array, places: tuple[Any, ...], updates: Array, mode: str) -> Array:
    result = data.copy()
    if mode == "update":
        result[places] = updates
    else:
        _SCATTERS[mode].at(result, places, updates)
    return result


def _pad(x: Array, pad: Array, mode: str = "constant", constant_val: Any = 0) -> Any:
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + pad.reshape(-1, 2).tolist()
    if mode == "constant":
        return np.pad(x, widths, constant_values=constant_val)
    return np.pad(x, widths, "reflect" if mode == "reflect" else "edge")


def _argsort(x: Array, axis: Any = -1, ascending: Any = False) -> Array:
    return np.argsort(x if ascending else -x.astype(np.float64), int(axis), kind="stable")


def _topk(
    x: Array,
    k: Any = 1,
    axis: Any = -1,
    ascending: Any = False,
    sort: Any = True,
    return_indices: Any = True,
    output_indices_dtype: str = "",
) -> list[Array]:
    places = _argsort(x, axis, ascending).take(range(int(k)), int(axis))
    return [np.take_along_axis(x, places, int(axis)), places]


def _one_hot(
    indices: Array, one_hot_vector_size: Any, axis: Any = -1, on_value: Any = 1, off_value: Any = 0
) -> Array:
    is_on = indices[..., None] == np.arange(one_hot_vector_size)
    return np.moveaxis(np.where(is_on, on_value, off_value), -1, int(axis))


def _band_part(x: Array, lower: Any = -1, upper: Any = -1) -> Array:
    below = np.subtract.outer(np.arange(x.shape[-2]), np.arange(x.shape[-1]))
    return np.where(((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper)), x, 0)


def _reverse_sequence(x: Array, lengths: Array, seq_axis: Any = 0, batch_axis: Any = 0) -> Array:
    result = x.copy()
    rows = np.moveaxis(result, (int(batch_axis), int(seq_axis)), (0, 1))
    for row, length in zip(rows, lengths, strict=True):
        row[:length] = row[:length][::-1].copy()
    return result


def _sliding_windows(x: Array, axis: Any, size: Any, stride: Any = 1) -> Any:
    starts = np.arange(0, x.shape[axis] - size + 1, stride)
    return x.take(starts[:, None] + np.arange(size), int(axis))


def _to_space(x: Array, block: Any, is_channel_first: bool) -> Array:
    n, _, height, width = x.shape
    if is_channel_first:
        cells = x.reshape(n, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    else:
        cells = x.reshape(n, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return cells.reshape(n, -1, height * block, width * block)


def _to_depth(x: Array, block: int, is_channel_first: bool) -> Array:
    n, channels, height, width = x.shape
    cells = x.reshape(n, channels, height // block, block, width // block, block)
    order = (0, 1, 3, 5, 2, 4) if is_channel_first else (0, 3, 5, 1, 2, 4)
    return cells.transpose(order).reshape(n, -1, height // block, width // block)


def _crop(x: Array, crop_height: Array, crop_width: Array) -> Array:
    (top, bottom), (left, right) = crop_height, crop_width
    return x[..., top : x.shape[-2] - bottom, left : x.shape[-1] - right]


OPS: Ops = {
    "argsort": _argsort,
    "band_part": _band_part,
    "concat": _concat,
    "crop": _crop,
    "depth_to_space": lambda x, block_size: _to_space(x, int(block_size), False),
    "expand_dims": lambda x, axes: np.expand_dims(x, axes_of(axes) or ()),
    "fill": lambda shape, value=0: np.full(shape, value),
    "fill_like": lambda ref_tensor, value=0: np.full(ref_tensor.shape, value),
    "flatten2d": lambda x, axis=1: x.reshape(int(np.prod(x.shape[:axis])), -1),
    "gather": _gather,
    "gather_along_axis": lambda x, indices, axis=0, validate_indices=False: x[
        _along_axis(indices, axis)
    ],
    "gather_nd": _gather_nd,
    "identity": lambda x: x,
    "non_zero": lambda x: np.argwhere(x),
    "one_hot": _one_hot,
    "pad": _pad,
    "pixel_shuffle": lambda x, upscale_factor: _to_space(x, int(upscale_factor), True),
    "pixel_unshuffle": lambda x, downscale_factor: _to_depth(x, int(downscale_factor), True),
    "range_1d": lambda start, end, step: np.arange(start.item(), end.item(), step.item()),
    "reshape": _reshape,
    "reverse": lambda x, axes=None: np.flip(x, axes_of(axes)),
    "reverse_sequence": _reverse_sequence,
    "scatter": lambda data, indices, updates, axis=0, mode="add", validate_indices=False: (
        _scattered(data, (*[slice(None)] * (axis % data.ndim), indices), updates, mode)
    ),
    "scatter_along_axis": (
        lambda data, indices, updates, axis=0, mode="add", validate_indices=False: _scattered(
            data, _along_axis(indices, axis), updates, mode
        )
    ),
    "scatter_nd": lambda data, indices, updates, mode="add", validate_indices=False: _scattered(
        data, tuple(np.moveaxis(indices, -1, 0)), updates, mode
    ),
    "shape": lambda x: np.array(x.shape),
    "slice_by_index": _slice_by_index,
    "slice_by_size": _slice_by_size,
    "slice_update": _slice_update,
    "sliding_windows": _sliding_windows,
    "space_to_depth": lambda x, block_size: _to_depth(x, int(block_size), False),
    "split": _split,
    "squeeze": _squeeze,
    "stack": lambda values, axis: np.stack(values, int(axis)),
    "tile": lambda x, reps: np.tile(x, reps),
    "topk": _topk,
    "transpose": lambda x, perm: x.transpose(perm),
}
