"""Makes inputs unlike the example's, to reach the branches that the example never takes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations, product

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.model.dtypes import holds
from remodeler.model.spelling import quoted
from remodeler.verification.comparison import is_float

Change = tuple[str, list[Array]]  # words for it, and all the inputs

_SCALES = (10, 0.1, 1e3, 1e-3, 1e6, 1e-6, 1e12, 1e-12)
_PATCHES = (3, 5, 8, 16, 4, 12, 24, 6)
_SPANS = ((0, 1), (-2, 2), (0, 255))  # as images and sounds are scaled
_LONG = 8
_MOST_NUMBERS = 6  # of the first, and as many of the largest


def variations(
    names: Sequence[str], arrays: Sequence[Array], free: Collection[int], numbers: Sequence[float]
) -> Iterator[Change]:
    """Each with one input changed, and words for that. `numbers` are those in the model's ops."""
    own = {slot: changed_values(arrays[slot], numbers) for slot in free}
    while own:  # in turn, so that the plainest changes of all inputs come first
        for slot, changes in list(own.items()):
            if (change := next(changes, None)) is None:
                del own[slot]
                continue
            label, changed = change
            yield f"{quoted(names[slot])} {label}", [*arrays[:slot], changed, *arrays[slot + 1 :]]


def patterns(
    names: Sequence[str], arrays: Sequence[Array], free: Collection[int]
) -> Iterator[Change]:
    """Flat patches along the long axes, since a detector finds shapes and nothing in noise."""
    random = np.random.default_rng(0)
    for patches, slot in product(_PATCHES, free):
        array = arrays[slot]
        if (is_float(array) or array.dtype == np.uint8) and max(array.shape, default=0) > _LONG:
            counts = [min(patches, size) if size > _LONG else size for size in array.shape]
            places = (
                np.arange(n) * count // n for n, count in zip(array.shape, counts, strict=True)
            )
            pattern = random.uniform(0, 1, counts)[np.ix_(*places)]
            for low, high in _SPANS if is_float(array) else _SPANS[-1:]:
                changed = np.array(low + pattern * (high - low), array.dtype)
                label = f"{quoted(names[slot])} in patches from {low} to {high}"
                yield label, [*arrays[:slot], changed, *arrays[slot + 1 :]]


def changed_values(array: Array, numbers: Sequence[float]) -> Iterator[tuple[str, Array]]:
    special = [n for n in dict.fromkeys(numbers) if np.isfinite(n) and n not in (0, 1, -1)]
    special = [*special[:_MOST_NUMBERS], *sorted(special[_MOST_NUMBERS:], key=abs)[-_MOST_NUMBERS:]]
    if not array.size:
        return
    for label, changed in _of_one(array, special):
        with np.errstate(all="ignore"):
            typed = np.asarray(changed).astype(array.dtype)
        yield label, typed


def _of_one(array: Array, special: Sequence[float]) -> Iterator[tuple[str, Array]]:
    if array.dtype.kind not in "biu" and not is_float(array):
        return
    order = np.arange(array.size).reshape(array.shape)
    if is_float(array):
        wide = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
        fitting = (
            scale for scale in _SCALES if holds(array.dtype.name, np.abs(wide).max() * scale)
        )
        yield from ((f"{scale:g} times as large", wide * scale) for scale in fitting)
        yield "all positive", np.abs(wide)
        yield "all negative", -np.abs(wide)
        yield "negated", -wide
    elif array.ndim:
        yield "in reverse", array[..., ::-1] if array.shape[-1] > 1 else array[::-1]
    if array.size > 1:  # where all is zero, two ways often agree
        yield "zero but for one value", np.where(order == 0, array, 0)
    for number in (
        0,
        1,
        -1,
        *special,
        *(n + d for n in special for d in (1, -1, 0.5)),
        np.nan,
        np.inf,
    ):
        if holds(array.dtype.name, number) or (np.isnan(number) and is_float(array)):
            if np.isfinite(number):
                yield f"all {number:g}", np.full(array.shape, number)
            if array.size > 1:
                is_chosen = (order % 3 == 0) | (order == array.size - 1)
                yield f"partly {number:g}", np.where(is_chosen, number, array)
    if array.dtype.kind in "iu" and array.ndim and array.shape[-1] > 1:
        ids = [number for number in special if holds(array.dtype.name, number)][:_MOST_NUMBERS]
        for first, last in permutations(ids, 2):
            framed = array.copy()
            framed[..., 0], framed[..., -1] = first, last
            yield f"from {first:g} to {last:g}", framed
