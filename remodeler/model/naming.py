"""Chooses symbols for axes that a model names badly or not at all, and advises on subnet names."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from typing import Literal

from remodeler.dims import name_of
from remodeler.model.signature import Shape, symbols_in

_LENGTH = re.compile("HEIGHT|WIDTH|TIME|SEQ|LEN|FRAMES|SAMPLES|STEPS|^[HWT]$")


def as_symbol(text: str) -> str:
    """Any text as a symbol: `batch size` is `BATCH_SIZE`."""
    return re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", text.strip()).upper() or "_"


def axis_symbol(input: str, kind: str, taken: Container[str]) -> str:
    """`INPUT__KIND`, made longer where two inputs would be spelt alike."""
    stem = as_symbol(input[:200])
    while f"{stem}__{kind}" in taken:
        stem += "_"
    return f"{stem}__{kind}"


def is_batch_name(name: str) -> bool:
    return name in ("BATCH", "BATCH_SIZE") or name.endswith("__BATCH")


def likely_batches(shapes: Iterable[Shape], example: Mapping[str, int] | None = None) -> set[str]:
    """The symbols named as batches; or else those that lead a tensor, and are small in `example`.

    This is a guess, for choosing sizes to try. A registry's rules go by the name alone.
    """
    listed = list(shapes)
    # A file's unnamed first axis is called `X__BATCH`, whatever it is.
    heights = {name_of(shape[0]) for shape in listed if _is_picture(shape)} - {
        "BATCH",
        "BATCH_SIZE",
    }
    leading = filter(None, (name_of(shape[0]) for shape in listed if len(shape) > 1))
    small = (name for name in leading if example is None or example[name] <= 2)
    named = set(filter(is_batch_name, symbols_in(listed)))
    return (named or {name for name in small if not _LENGTH.search(name)}) - heights


def _is_picture(shape: Shape) -> bool:
    """As `[HEIGHT, WIDTH, 3]`."""
    return len(shape) == 3 and shape[2] in (1, 3, 4) and not isinstance(shape[1], int)


def split_advice(name: str, subnets: Container[str]) -> str | None:
    """For a subnet that is missing by a provider's flag, and not by a misspelling."""
    if name in ("decoder", "joint") and "decoder_joint" in subnets:
        return "it has `decoder_joint`, which --split-joint-decoder splits"
    if name == "decoder_joint" and "decoder" in subnets and "joint" in subnets:
        return "it has `decoder` and `joint`, which --split-joint-decoder has split"
    return None


def suggests(name: str, role: Literal["length", "mask", "positions"]) -> bool:
    """Whether an input's name says that it is of this kind. Nothing else tells an integer's use."""
    return {"length": "len", "mask": "mask", "positions": "pos"}[role] in name.lower()
