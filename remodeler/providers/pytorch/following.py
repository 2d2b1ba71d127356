"""`int()`, `float()`, `len()`, `range()` and `math`, made to keep a traced size symbolic.

Python's own versions turn it into a number, which is then baked into the export. These take their
place while a tracer runs, and only in the Python modules where a size was seen to be lost.
"""

from __future__ import annotations

import builtins
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias
from unittest.mock import patch

import torch

from remodeler.providers.pytorch.frames import model_frame
from remodeler.torch_internals import is_jit_tracing, is_known

Namespace: TypeAlias = dict[str, Any]

_ATTENTION = torch.nn.functional.scaled_dot_product_attention
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _is_recorded(value: Any) -> bool:
    """TorchScript's tracer gives sizes as tensors."""
    return isinstance(value, torch.Tensor) and is_jit_tracing()


class _LikeBuiltin(type):
    """A stand-in for a type, which must still serve `isinstance`."""

    kinds: tuple[type, ...]
    convert: Callable[[Any], Any]
    dtype: torch.dtype

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.kinds)

    def __call__(cls, *values: Any, **named: Any) -> Any:
        if len(values) != 1 or not isinstance(value := values[0], (torch.Tensor, *SYMBOLIC)):
            return cls.kinds[0](*values, **named)
        if _is_recorded(value):
            return value.reshape(()).to(cls.dtype)  # type: ignore[union-attr]
        return cls.convert(value.item() if isinstance(value, torch.Tensor) else value)


class _Int(int, metaclass=_LikeBuiltin):
    kinds, convert, dtype = (int, torch.SymInt), torch.sym_int, torch.int64


class _Float(float, metaclass=_LikeBuiltin):
    kinds, convert, dtype = (float, torch.SymFloat), torch.sym_float, torch.float32


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.ndim else len(value)


def _range(*bounds: Any) -> Any:
    """Only the count of turns is fixed, so one trace serves all sizes with that count."""
    if len(bounds) == 1 or not any(isinstance(each, torch.SymInt) for each in bounds):
        return range(*bounds)
    start, stop, step = (*bounds, 1)[:3]
    return [start + turn * step for turn in range(-((start - stop) // step))]


def _math(name: str, value: Any, *rest: Any) -> Any:
    if isinstance(value, SYMBOLIC) and name in ("floor", "ceil", "trunc"):
        return getattr(math, name)(value)
    if not (isinstance(value, SYMBOLIC) or _is_recorded(value)):
        return getattr(math, name)(value, *rest)
    if name in ("sqrt", "pow"):
        return _Float(value) ** (rest[0] if rest else 0.5)
    tensor = torch.zeros(()) + value
    result = getattr(torch, name)(tensor) / (math.log(*rest) if rest else 1)
    return result.long() if name in ("floor", "ceil", "trunc") else result


_FUNCTIONS = "sqrt pow floor ceil trunc log log2 log10 log1p exp sin cos tanh"
_MATH = {name: partial(_math, name) for name in _FUNCTIONS.split()}
_STAND_INS: list[tuple[Any, Any]] = [
    (int, _Int),
    (float, _Float),
    (len, _len),
    (range, _range),
    (math, SimpleNamespace(**vars(math) | _MATH)),
    *((getattr(math, name), function) for name, function in _MATH.items()),
]


@contextmanager
def following_sizes(namespaces: Iterable[Namespace]) -> Iterator[None]:
    by_id = {id(original): stand_in for original, stand_in in _STAND_INS}
    saved = []
    for space in namespaces:
        seen = {name: getattr(builtins, name) for name in ("int", "float", "len", "range")} | space
        replaced = {name: by_id[id(value)] for name, value in seen.items() if id(value) in by_id}
        saved.append((space, replaced, {name: space[name] for name in replaced if name in space}))
        space.update(replaced)
    try:
        with patch.object(torch.nn.functional, "scaled_dot_product_attention", _attention):
            yield
    finally:
        for space, replaced, before in saved:
            for name in replaced:
                del space[name]
            space.update(before)


@contextmanager
def exact_size_arithmetic() -> Iterator[None]:
    """For an exporter. It writes `//` of sizes as a division that rounds towards 0."""
    divide: Callable[[Any, Any], Any] = torch.SymInt.__floordiv__

    def floor_divide(size: Any, by: Any) -> Any:
        is_models = isinstance(by, int) and by > 1 and model_frame() is sys._getframe(1)
        # `T - 3` is left as it is, since few models run where that is negative.
        is_falling = is_models and not is_known(size >= -(2**20))
        return divide(size - size % by if is_falling else size, by)

    with patch.object(torch.SymInt, "__floordiv__", floor_divide):
        yield


def _attention(*args: Any, **named: Any) -> Any:
    """torch takes no test of sizes here, as in `is_causal=length > 1`."""
    if "is_causal" in named:
        named["is_causal"] = bool(named["is_causal"])
    return _ATTENTION(*args, **named)
