"""The keys that transform one tensor, valid by construction."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from remodeler.dims import Ranges, bounds
from remodeler.model.dtypes import CASTABLE, FLOATS
from remodeler.model.postprocess import FUNCTIONS
from remodeler.model.signature import Shape, TensorSignature
from remodeler.testing.choices import Dice

_LETTERS = [letter for letter in ascii_lowercase if letter not in "chw"]
_ARITHMETIC = [{"scale": 0.5}, {"offset": 1}, {"clip": [0, 2.5]}]


def input_keys(dice: Dice, tensor: TensorSignature, planned: Shape) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if tensor.dtype not in CASTABLE:
        return keys
    channels = [axis for axis, dim in enumerate(tensor.shape) if dim in (1, 3)]
    channel = dice.one(channels) if channels and dice.chance(2) else None
    is_evident = channel is not None and planned[channel] == 3 and planned.count(3) == 1
    letters = {} if channel is None else {channel: "c"}
    sides = [
        a for a, dim in enumerate(planned) if isinstance(dim, int) and dim > 1 and a != channel
    ]
    if len(sides) > 1 and None not in planned and tensor.dtype != "bool" and not dice.chance(4):
        letters |= dict(zip(dice.shuffled(sides), "hw", strict=False))
        keys["resize"] = _resize(dice, max(planned[axis] for axis in sides))  # type: ignore[type-var, arg-type]
    if keys or (channel is not None and not is_evident) or (planned and dice.chance(3)):
        ones = [axis for axis, dim in enumerate(planned) if dim == 1]
        keys["layout"] = _layout(dice, len(planned), letters, ones)
    count = 0 if channel is None else 3 if planned[channel] == 3 else 1
    if count and dice.chance(2):
        keys["color"] = dice.one(["rgb -> bgr", "bgr", "BGR->RGB"]) if count == 3 else "gray"
    if tensor.dtype in FLOATS and dice.chance(2):
        keys["normalize"] = {
            part: [4, 0.5, -2][:count] if count and dice.chance(2) else dice.one([2, 0.25, 1])
            for part in dice.some(["divide_by", "mean", "std"])
        }
    if dice.chance(4):
        keys["dtype"] = dice.one(d for d in CASTABLE if d != "bool" or "resize" not in keys)
    return keys


def _resize(dice: Dice, longest: int) -> dict[str, Any] | str:
    fit = dice.one(["pad", "crop", "stretch"])
    parts: dict[str, Any] = {
        "filter": dice.one(["bicubic", "bilinear", "nearest"]),
        "antialias": not dice.chance(2),
        "sizes": dice.one([[5, 7], ["ROWS_", 3], ["ROWS_", "ROWS_"]]),
    }
    if fit == "crop":
        parts["shortest"] = longest + dice.one([0, 1, 3])
    if fit == "pad":
        parts |= {"align": dice.one(["top_left", "center"]), "fill": 7}
    parts = {name: part for name, part in parts.items() if not dice.chance(3)}
    return {"fit": fit, **parts} if parts else fit


def detections_key(dice: Dice, output: TensorSignature) -> dict[str, Any]:
    """For an output whose last axis but one holds 4 coordinates, an objectness and 3 classes."""
    place = {"output": output.name, "axis": dice.one([-2, len(output.shape) - 2])}
    boxes = {"take": dice.one([":4", "0:-4"]), "format": dice.one(["cxcywh", "xywh", "xyxy"])}
    scores = {"take": dice.one(["5:", "-3:"])}

    def some(**parts: object) -> dict[str, Any]:
        return {name: part for name, part in parts.items() if part and not dice.chance(3)}

    keys = some(min_score=0.125, iou=dice.one([0.1, 0.45]), limit=dice.one([2, 7]))
    return {
        "boxes": place | boxes | some(relative=True),
        "scores": place | scores | some(activation=dice.one(["softmax", "sigmoid"]), objectness=4),
        **keys,
        **some(across_classes="iou" in keys),
    }


def output_keys(
    dice: Dice,
    tensor: TensorSignature,
    planned: Shape,
    ranges: Ranges,
    symbols: Sequence[str],
    masks: Mapping[str, Shape],
) -> dict[str, Any]:
    """The boundary's inputs surely give the `symbols`. `masks` are the inputs' planned shapes."""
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
        along = [
            n for n, shape in masks.items() if shape == planned[: axis + 1] and None not in shape
        ]
        if function == "mean" and along and not selected and planned.count(planned[axis]) == 1:
            keys["postprocess"] = {"mean": spelt(axis), "mask": dice.one(along)}
        if function in ("argmax", "mean"):
            picked.append(axis)
        if function != "argmax" and dice.chance(3):
            keys["postprocess"] = [keys["postprocess"], dice.one(_ARITHMETIC)]
    elif tensor.dtype in FLOATS and dice.chance(2):
        first = {"top_k": 1} if rank - 1 in whole and dice.chance(2) else "round"
        keys["postprocess"] = [first, *(_ARITHMETIC[i] for i in dice.some(range(3)))]
    classes = planned[-1] if rank and not selected else None
    is_named = function is None and isinstance(classes, int) and 0 < classes < 9
    ones = [axis for axis, dim in enumerate(planned) if dim == 1 and axis not in selected]
    if dice.chance(3):
        keys["collapse_dims"] = list(map(spelt, dice.some(ones)))
    if is_named and isinstance(classes, int) and rank - 1 not in ones and dice.chance(2):
        keys["labels"] = [f"class {i}" for i in range(classes)]
    channels = [axis for axis in whole if planned[axis] == 3 and axis not in picked]
    if channels and "labels" not in keys and "top_k" not in str(keys) and dice.chance(2):
        keys["color"] = dice.one(["rgb -> bgr", "rgb"])
    if "color" in keys or (rank and dice.chance(3)):
        letters = {channels[0]: "c"} if "color" in keys else {}
        keys["layout"] = _layout(dice, rank, letters, {*ones, *picked})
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


def _layout(dice: Dice, rank: int, letters: Mapping[int, str], optional: Collection[int]) -> str:
    left = [letters.get(axis, _LETTERS[axis]) for axis in range(rank)]
    if dice.chance(4):
        return " ".join(left).upper()
    right = [letter for axis, letter in enumerate(left) if axis not in optional or dice.chance(2)]
    return f"{''.join(left)} -> {''.join(dice.shuffled(right + ['1'] * dice.one([0, 0, 1, 2])))}"
