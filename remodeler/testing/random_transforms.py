"""The keys that transform one tensor, valid by construction."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from string import ascii_lowercase
from typing import Any

from remodeler.dims import Ranges, bounds
from remodeler.model.dtypes import CASTABLE, FLOATS
from remodeler.model.signature import Shape, TensorSignature
from remodeler.model.transforms import FUNCTIONS
from remodeler.testing.choices import Dice

_LETTERS = ascii_lowercase.replace("c", "")


def input_keys(dice: Dice, tensor: TensorSignature, planned: Shape) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if tensor.dtype not in CASTABLE:
        return keys
    channels = [axis for axis, dim in enumerate(tensor.shape) if dim in (1, 3)]
    channel = dice.one(channels) if channels and dice.chance(2) else None
    is_evident = channel is not None and planned[channel] == 3 and planned.count(3) == 1
    if (channel is not None and not is_evident) or (planned and dice.chance(3)):
        ones = [axis for axis, dim in enumerate(planned) if dim == 1]
        keys["layout"] = _layout(dice, len(planned), channel, ones)
    count = 0 if channel is None else 3 if planned[channel] == 3 else 1
    if count and dice.chance(2):
        keys["color"] = dice.one(["rgb -> bgr", "bgr", "BGR->RGB"]) if count == 3 else "gray"
    if tensor.dtype in FLOATS and dice.chance(2):
        keys["normalize"] = {
            part: [4, 0.5, -2][:count] if count and dice.chance(2) else dice.one([2, 0.25, 1])
            for part in dice.some(["divide_by", "mean", "std"])
        }
    if dice.chance(4):
        keys["dtype"] = dice.one(CASTABLE)
    return keys


def output_keys(
    dice: Dice, tensor: TensorSignature, planned: Shape, ranges: Ranges, symbols: Sequence[str]
) -> dict[str, Any]:
    """`symbols` are those that the boundary's inputs surely give."""
    keys: dict[str, Any] = {}
    if tensor.dtype not in CASTABLE:
        return keys
    rank = len(planned)

    def spelt(axis: int) -> int:
        return axis - rank * dice.chance(2)

    filled = [a for a, dim in enumerate(planned) if dim is not None and bounds(dim, ranges)[0] > 0]
    selected = dice.some(range(rank)) if dice.chance(3) else []
    picked = [axis for axis in selected if axis in filled and dice.chance(2)]
    ends = [
        "",
        1,
        2,
        -1,
        -2,
        *(form.format(s) for s in symbols for form in ("{}", "-{}", "{} - 2")),
    ]
    for axis in selected:
        choice = dice.one([0, -1]) if axis in picked else f"{dice.one(ends)}:{dice.one(ends)}"
        keys.setdefault("select", {})[spelt(axis)] = choice
    whole = [axis for axis in filled if axis not in selected]
    function = dice.one(FUNCTIONS) if tensor.dtype in FLOATS and whole and dice.chance(2) else None
    if function:
        axis = dice.one(whole)
        is_last = axis == rank - 1 and dice.chance(2)
        keys["postprocess"] = function if is_last else {function: spelt(axis)}
        if function == "argmax":
            picked.append(axis)
    ones = [axis for axis, dim in enumerate(planned) if dim == 1 and axis not in selected]
    if dice.chance(3):
        keys["collapse_dims"] = list(map(spelt, dice.some(ones)))
    if rank and dice.chance(3):
        keys["layout"] = _layout(dice, rank, None, {*ones, *picked})
    if dice.chance(4):
        keys["dtype"] = dice.one(["int32", "uint64"] if function == "argmax" else CASTABLE)
    return keys


def accept_key(tensor: TensorSignature, others: Collection[str]) -> dict[str, Any]:
    """`others` are the output's other keys, which may leave it with no vector to compare."""
    if tensor.dtype not in FLOATS:
        return {}
    bars = {"max_error": 0.05}
    if not others and any(isinstance(dim, int) and dim > 1 for dim in tensor.shape[-1:]):
        bars |= {"cosine": 0.99, "top1": 1}
    return {"accept": bars}


def _layout(dice: Dice, rank: int, channel: int | None, optional: Collection[int]) -> str:
    left = ["c" if axis == channel else _LETTERS[axis] for axis in range(rank)]
    if dice.chance(4):
        return " ".join(left).upper()
    right = [letter for axis, letter in enumerate(left) if axis not in optional or dice.chance(2)]
    return f"{''.join(left)} -> {''.join(dice.shuffled(right + ['1'] * dice.one([0, 0, 1, 2])))}"
