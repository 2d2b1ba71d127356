"""Where in the model's own code something happens."""

from __future__ import annotations

import os
import sys
import traceback
from collections import Counter
from pathlib import Path
from types import FrameType

import numpy as np
import torch

from remodeler.providers.assumptions import Site

_PACKAGE = Path(__file__).parents[2]
_MACHINERY = (
    *(f"{Path(library.__file__ or '').parent}{os.sep}" for library in (torch, np)),
    *(str(_PACKAGE / part) for part in ("providers/pytorch", "appliers", "torch_internals.py")),
)
_CALLER = str(_PACKAGE / "providers/pytorch/running.py")


def model_frame() -> FrameType | None:
    """The innermost frame of the model's own code. A model of torch's layers alone has none."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_MACHINERY):
        if frame.f_code.co_filename == _CALLER:
            return None
        frame = frame.f_back
    return frame


def place_of(frame: FrameType | None, line: int | None = None) -> str | None:
    return frame and f"{Path(frame.f_code.co_filename).name}:{line or frame.f_lineno}"


def place_of_error(error: BaseException) -> str | None:
    frames = traceback.walk_tb(error.__traceback__)
    own = [each for each in frames if not each[0].f_code.co_filename.startswith(_MACHINERY)]
    return place_of(*own[-1]) if own else None


class Sites:
    """Names the reads of one run."""

    def __init__(self) -> None:
        self._turns: Counter[str] = Counter()

    def here(self, kind: str = "") -> Site:
        where = place_of(model_frame()) or "torch"
        where += f" {kind}" * bool(kind)
        self._turns[where] += 1
        return Site(where, self._turns[where] - 1)
