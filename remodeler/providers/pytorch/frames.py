"""Finds the line of the model's own code that is running."""

from __future__ import annotations

import dis
import os
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np
import torch

from remodeler.providers.assumptions import Site
from remodeler.torch_internals import children_of

_PACKAGE = Path(__file__).parents[2]
_MACHINERY = (
    *(f"{Path(library.__file__ or '').parent}{os.sep}" for library in (torch, np)),
    *(str(_PACKAGE / part) for part in ("providers/pytorch", "appliers", "torch_internals.py")),
    *(str(_PACKAGE / part) for part in ("backends", "patches.py")),
)
_CHAIN = 4
_SHORT = 8
_CALLER = str(_PACKAGE / "providers/pytorch/calls.py")


def is_models_own(code: CodeType) -> bool:
    return not code.co_filename.startswith(_MACHINERY)


def model_frame() -> FrameType | None:
    """The innermost frame of the model's own code. A model of torch's layers alone has none."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_models_own(frame.f_code):
        frame = None if frame.f_code.co_filename == _CALLER else frame.f_back
    return frame


def place_of(frame: FrameType | None, line: int | None = None) -> str | None:
    return frame and f"{Path(frame.f_code.co_filename).name}:{line or frame.f_lineno}"


def place_of_error(error: BaseException) -> str | None:
    frames = traceback.walk_tb(error.__traceback__)
    own = [each for each in frames if is_models_own(each[0].f_code)]
    return place_of(*own[-1]) if own else None


class Sites:
    """Names the reads of one run."""

    def __init__(self) -> None:
        self._turns: Counter[str] = Counter()

    def here(self, kind: str = "") -> Site:
        where = place_of(model_frame()) or "torch"
        if kind:
            where += f" {kind}"
        self._turns[where] += 1
        return Site(where, self._turns[where] - 1)


def is_raised_on_purpose(error: BaseException) -> bool:
    """By `raise` or `assert`, and not as a division by zero or a missing key is."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code.co_code[last.tb_lasti] if last else 0
    return dis.opname[code] == "RAISE_VARARGS"


def named_values(frame: FrameType) -> list[Any]:
    """What the frame's code can reach by its constants, variables and chains of attributes."""
    names = frame.f_code.co_names
    level = [*frame.f_locals.values(), *(frame.f_globals.get(name) for name in names)]
    found = [*_constants(frame.f_code), *level]
    for _ in range(_CHAIN):
        owners = [each for each in level if not isinstance(each, ModuleType | torch.Tensor)]
        tables = [table for each in owners for table in attribute_tables(each)]
        level = [table[name] for table in tables for name in names if name in table]
        found += level
    return found


def numbers_in_reach(frame: FrameType) -> list[float]:
    """Also those in a short collection, as in `if token in (101, 102)`."""
    found: list[Any] = []
    for value in named_values(frame):
        is_short = isinstance(value, tuple | list | set | frozenset) and len(value) <= _SHORT
        found += value if is_short else [value]
    return [each for each in found if type(each) in (int, float)]


def _constants(code: CodeType) -> Iterator[Any]:
    """With those of its comprehensions."""
    for constant in code.co_consts:
        yield from _constants(constant) if isinstance(constant, CodeType) else [constant]


def attribute_tables(owner: Any) -> list[Any]:
    own = [getattr(owner, "__dict__", {}), vars(type(owner))]
    return [*own, children_of(owner)] if isinstance(owner, torch.nn.Module) else own
