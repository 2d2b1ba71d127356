"""Makes valid inputs at any size from one example.

Nothing says what an integer input means, so its role is guessed from its values and its name.
A model for which the guess is wrong takes a function of the sizes instead.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  # teaches NumPy the name `bfloat16`
import numpy as np
from numpy.typing import NDArray

from remodeler.appliers.masks import Mask, mask_in
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.dims import evaluate, name_of, symbols_of
from remodeler.model.errors import CannotCompare, ContractError
from remodeler.model.naming import is_batch_name, suggests
from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.spelling import quoted

Array: TypeAlias = NDArray[Any]
InputMaker: TypeAlias = Callable[[dict[str, int]], Sequence[Array]]


class Examples:
    """Inputs for a RAW signature, in its order. Sizes are by RAW symbol."""

    def __init__(
        self,
        signature: SubnetSignature,
        arrays: Sequence[Array],
        maker: InputMaker | None = None,
        verbatim: Collection[str] = (),
    ) -> None:
        self.signature, self.arrays, self.maker = signature, list(arrays), maker
        self.sizes = Contract(signature).read([array.shape for array in arrays])
        self.verbatim = verbatim  # inputs whose values the user gave
        self.made_up: Collection[str] = ()  # settings for which nothing gave a value
        # For each input that is a length, the symbol whose size it tells.
        self.measured = [self._measured_symbol(i) for i in range(len(arrays))]

    def with_given(self, given: Mapping[str, Array]) -> Examples:
        """These inputs as they are given, and the others resized to go with them."""
        tensors = [tensor for tensor in self.signature.inputs if tensor.name in given]
        arrays = {tensor.name: _as_dtype(given[tensor.name], tensor) for tensor in tensors}
        part = SubnetSignature(name=self.signature.name, inputs=tuple(tensors), outputs=())
        try:
            sizes = Contract(part).check_shapes([array.shape for array in arrays.values()])
        except ContractError as error:
            raise CannotCompare(f"the given {error}") from None
        # What was equal in the example may have to be.
        moved = {self.sizes[name]: size for name, size in sizes.items() if is_batch_name(name)}
        tied = {n: moved.get(size, size) if size <= 2 else size for n, size in self.sizes.items()}
        resized = zip(self.signature.inputs, self.resized(tied | sizes), strict=True)
        given_too = Examples(
            self.signature, [arrays.get(t.name, a) for t, a in resized], None, set(arrays)
        )
        given_too.made_up = [name for name in self.made_up if name not in arrays]
        return given_too

    def shapes(self, sizes: Mapping[str, int]) -> list[tuple[int, ...]]:
        return [
            tuple(
                size if dim is None else evaluate(dim, sizes)
                for dim, size in zip(tensor.shape, array.shape, strict=True)
            )
            for tensor, array in zip(self.signature.inputs, self.arrays, strict=True)
        ]

    def resized(self, sizes: Mapping[str, int], padded: Collection[str] = ()) -> list[Array]:
        """The example, narrowed or repeated; along the `padded` symbols, filled up with zeros."""
        if self.maker:
            return self._made(self.maker, sizes)
        return [
            self._resized(i, shape, sizes, padded) for i, shape in enumerate(self.shapes(sizes))
        ]

    def candidates(self, sizes: Mapping[str, int], seed: int = 0) -> Iterator[list[Array]]:
        """Inputs to compare on: fresh values first, then the example's own, which are safer."""
        plain = self.resized(sizes)
        if self.maker is None:
            random, varied = np.random.default_rng([seed, *sizes.values()]), plain
            for i, array in enumerate(varied):  # in place, since the first set nearly always runs
                varied[i] = self._varied(i, array, random)
            yield varied
            plain = self.resized(sizes)
            # One delicate integer should not cost the floats their variety.
            yield [p if p.dtype.kind in "biu" else v for p, v in zip(plain, varied, strict=True)]
        yield plain

    @cached_property
    def masks(self) -> dict[int, Mask]:
        """By the input's position."""
        inputs = self.signature.inputs
        return {
            i: mask
            for i, (tensor, array) in enumerate(zip(inputs, self.arrays, strict=True))
            if not (self.measured[i] or _counts_positions(tensor, array))
            and (array.size > 1 or any(map(symbols_of, tensor.shape)))
            and (mask := mask_in(tensor, array, inputs))
        }

    @property
    def steering(self) -> list[str]:
        """The lengths and the settings, whose values may choose a model's path or a shape."""
        masks = {i for i, mask in self.masks.items() if mask.is_sure}
        names = [
            tensor.name
            for i, (tensor, array) in enumerate(
                zip(self.signature.inputs, self.arrays, strict=True)
            )
            if self.measured[i] or (_is_setting(array) and i not in masks)
        ]
        return [] if self.maker else [name for name in names if name not in self.verbatim]

    @property
    def positions(self) -> list[str]:
        """The inputs that give each token its place in a sequence."""
        inputs = zip(self.signature.inputs, self.arrays, strict=True)
        return [tensor.name for tensor, array in inputs if _counts_positions(tensor, array)]

    def contrary(self, sizes: Mapping[str, int], name: str) -> list[Array]:
        """What no example shows of that input: another setting, or no length that is full."""
        arrays = next(self.candidates(sizes))
        i = [tensor.name for tensor in self.signature.inputs].index(name)
        if measured := self.measured[i]:
            other = np.minimum(arrays[i].astype(np.int64), (sizes[measured] + 1) // 2)
        else:  # downwards, since an id may be the last of its table
            other = np.where(arrays[i] == 0, 1, arrays[i].astype(np.int64) - 1)
        arrays[i] = np.array(other, arrays[i].dtype)
        return arrays

    def _made(self, maker: InputMaker, sizes: Mapping[str, int]) -> list[Array]:
        arrays = list(maker(dict(sizes)))
        for tensor, array, shape in zip(
            self.signature.inputs, arrays, self.shapes(sizes), strict=True
        ):
            if array.shape != shape or array.dtype.name != tensor.dtype:
                raise CannotCompare(
                    f"`make_inputs` of {quoted(self.signature.name)} gave {quoted(tensor.name)} as "
                    f"{array.dtype.name} {shape_text(array.shape)} at {sizes_text(sizes)}, "
                    f"where {tensor.dtype} {shape_text(shape)} is expected"
                )
        return arrays

    def _resized(
        self, i: int, shape: tuple[int, ...], sizes: Mapping[str, int], padded: Collection[str]
    ) -> Array:
        tensor, array, measured = self.signature.inputs[i], self.arrays[i], self.measured[i]
        if array.size == 0:
            return np.zeros(shape, array.dtype)
        if _counts_positions(tensor, array):
            start = int(array.flat[0])  # a cache's length, where the sequence goes on from one
            past = (n for n in self.sizes if self.sizes[n] == start and "PAST" in n)
            start = next((sizes[name] for name in past), start)
            return np.broadcast_to(np.arange(start, start + shape[-1]), shape).astype(array.dtype)
        for axis, (dim, size) in enumerate(zip(tensor.shape, shape, strict=True)):
            had = array.shape[axis]
            array = array.take(np.arange(size) % had, axis)
            if not measured and not symbols_of(dim).isdisjoint(padded):
                array[(slice(None),) * axis + (slice(had, None),)] = 0
        if measured:
            size = sizes[measured]
            is_full = (array == self.sizes[measured]) & (measured not in padded)
            array = np.where(is_full, size, np.minimum(array.astype(np.int64), size))
        return np.array(array, self.arrays[i].dtype)

    def _varied(self, i: int, plain: Array, random: np.random.Generator) -> Array:
        tensor, seen = self.signature.inputs[i], self.arrays[i]
        is_kept = tensor.name in self.verbatim or plain.dtype.kind == "O"
        if is_kept or plain.size == 0 or _counts_positions(tensor, seen):
            return plain
        if self.measured[i]:
            shorter = np.ceil(plain * random.uniform(0.5, 1, plain.shape))
            # A batch is padded to its longest, and often sorted by length.
            shorter = np.sort(shorter, axis=None)[::-1].reshape(plain.shape)
            keeps_full = plain.size > 1 or random.random() < 0.5
            shorter.flat[0] = plain.flat[0] if keeps_full else shorter.flat[0]
            return shorter.astype(plain.dtype)
        if (mask := self.masks.get(i)) and mask.is_sure:
            may_be_added = plain.dtype.kind not in "biu" and not seen.any()
            return plain if may_be_added else mask.with_short_rows(plain, random)
        values = seen.reshape(-1)
        if values.size and (values != values[0]).any():
            return np.array(_drawn_from(values, plain.shape, random), plain.dtype)
        if plain.dtype.kind in "biu":
            # A single number is a setting, such as a sample rate. Zeros are ids that say little.
            is_setting = values.any() or not any(map(symbols_of, tensor.shape))
            return plain if is_setting else random.integers(0, 2, plain.shape).astype(plain.dtype)
        noise = random.standard_normal(plain.shape)
        return np.array(plain * (1 + noise / 10) if values.any() else noise / 2, plain.dtype)

    def _measured_symbol(self, i: int) -> str | None:
        """The symbol whose size this input tells, if it is a length."""
        tensor, array = self.signature.inputs[i], self.arrays[i]
        wide = [dim for dim in tensor.shape if dim != 1]
        if array.dtype.kind not in "iu" or len(wide) > 1 or not array.size or array.min() < 0:
            return None
        inputs = self.signature.inputs
        nearest = [*reversed(inputs[:i]), *inputs[i + 1 :]]
        names = [name_of(dim) for other in nearest for dim in reversed(other.shape)]
        options = [n for n in names if n and not is_batch_name(n) and n not in map(name_of, wide)]
        longest, is_named = int(array.max()), suggests(tensor.name, "length")
        exact = [n for n in options if self.sizes[n] == longest and (is_named or longest > 2)]
        roomy = [n for n in options if self.sizes[n] >= longest and is_named]
        return next(iter(exact + roomy), None)


def _as_dtype(array: Array, tensor: TensorSignature) -> Array:
    with np.errstate(all="ignore"):
        cast = (
            array.astype(tensor.dtype)
            if array.dtype.kind in "biuf" or tensor.dtype == "object"
            else array
        )
    if cast.dtype.name != tensor.dtype or (cast.dtype.kind in "biu" and (cast != array).any()):
        raise CannotCompare(
            f"input {quoted(tensor.name)} is {tensor.dtype}, "
            f"which cannot hold the given {array.dtype} values"
        )
    return cast


def _counts_positions(tensor: TensorSignature, array: Array) -> bool:
    if not suggests(tensor.name, "positions") or array.dtype.kind not in "iu" or not array.size:
        return False
    is_dynamic = bool(tensor.shape and symbols_of(tensor.shape[-1]))
    return is_dynamic and bool((array == array.flat[0] + np.arange(array.shape[-1])).all())


def _is_setting(array: Array) -> bool:
    """One flag or whole number, which fresh inputs would never change."""
    return array.size == 1 and array.dtype.kind in "biu"


def _drawn_from(values: Array, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Measurements are drawn from between their values, since runtimes sort ties as they like."""
    if values.dtype.kind == "f" and np.isfinite(values).all() and (values % 1).any():
        levels = np.unique(values).astype(np.float64)
        if 2 * levels.size > values.size:
            place = random.uniform(0, levels.size - 1, shape)
            below = place.astype(np.intp)  # `np.interp` would search for it
            return levels[below] + np.diff(levels, append=levels[-1])[below] * (place - below)
    return random.choice(values, shape)
