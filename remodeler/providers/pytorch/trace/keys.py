"""Finds the keys under which a frame's code could look something up by a size."""

from __future__ import annotations

import dis
import inspect
import re
from collections.abc import Mapping
from functools import lru_cache
from types import FrameType
from typing import Any

import torch

from remodeler.providers.pytorch.frames import attribute_tables, named_values
from remodeler.providers.pytorch.ops import flattened

_MAKING = {"BUILD_MAP", "BUILD_SET"}
_BY_NAME = {"getattr", "hasattr"}
_MEMO = type(lru_cache(int))


def whole_keys(frame: FrameType) -> list[int]:
    """The whole numbers in the keys of the dicts and sets that this code names or makes."""
    if _passes_on_to_a_memo(frame):
        return []
    keys = _keys(named_values(frame))
    if any(step.opname in _MAKING for step in dis.get_instructions(frame.f_code)):
        keys += frame.f_code.co_consts
    return sorted({key for key in keys if type(key) is int})


def _passes_on_to_a_memo(frame: FrameType) -> bool:
    """A decorator hands its arguments to `lru_cache`. They are no keys of a table."""
    has_memo = any(type(value) is _MEMO for value in frame.f_locals.values())
    return has_memo and bool(frame.f_code.co_flags & inspect.CO_VARARGS)


def numbers_in_names(frame: FrameType) -> list[int]:
    """The numbers in keys that are text. A message, which has spaces, is no key."""
    values = named_values(frame)
    owners = [each for each in values if isinstance(each, torch.nn.Module)]
    if _BY_NAME.isdisjoint(frame.f_code.co_names):
        owners = [each for each in owners if hasattr(each, "keys")]  # a ModuleDict or the like
    tables = [table for each in owners for table in attribute_tables(each)]
    texts = (key for key in (*values, *_keys([*values, *tables])) if isinstance(key, str))
    names = (text for text in texts if not re.search(r"[A-Za-z]\s", text))
    return sorted({int(digits) for name in names for digits in re.findall(r"\d{1,10}", name)})


def _keys(values: list[Any]) -> list[Any]:
    kinds = Mapping, set, frozenset, tuple
    return list(flattened([list(each) for each in values if isinstance(each, kinds)]))
