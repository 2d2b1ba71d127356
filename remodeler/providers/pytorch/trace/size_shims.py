"""`int()`, `float()`, `len()`, `range()` and `math`, made to keep a traced size symbolic.

Python's own versions turn it into a number, which is then baked into the export. These take their
place while a tracer runs, and only in the Python modules where a size was seen to be lost.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from remodeler.patches import Namespace, builtin_calls_patched, module_patched, patched
from remodeler.providers.pytorch.frames import model_frame
from remodeler.torch_internals import is_jit_tracing, is_known

_ATTENTION = torch.nn.functional.scaled_dot_product_attention
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _is_recorded(value: Any) -> bool:
    """TorchScript's tracer gives sizes as tensors."""
    return isinstance(value, torch.Tensor) and is_jit_tracing()


def _number(kind: type, convert: Any, dtype: torch.dtype, *values: Any, **named: Any) -> Any:
    if len(values) != 1 or not isinstance(value := values[0], (torch.Tensor, *SYMBOLIC)):
        return kind(*values, **named)
    if _is_recorded(value):
        return value.reshape(()).to(dtype)  # type: ignore[union-attr]
    return convert(value.item() if isinstance(value, torch.Tensor) else value)


_int = partial(_number, int, torch.sym_int, torch.int64)
_float = partial(_number, float, torch.sym_float, torch.float32)
_PLAIN: dict[type, Any] = {torch.SymInt: 0, torch.SymFloat: 0.0}


def _isinstance(value: Any, kind: Any) -> bool:
    return isinstance(value, kind) or isinstance(_PLAIN.get(type(value), value), kind)


def _type(value: Any, *rest: Any, **named: Any) -> Any:
    return type(_PLAIN.get(type(value), value), *rest, **named)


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
        return _float(value) ** (rest[0] if rest else 0.5)
    tensor = torch.zeros(()) + value
    result = getattr(torch, name)(tensor) / (math.log(*rest) if rest else 1)
    return result.long() if name in ("floor", "ceil", "trunc") else result


_FUNCTIONS = "sqrt pow floor ceil trunc log log2 log10 log1p exp sin cos tanh"
_MATH = {name: partial(_math, name) for name in _FUNCTIONS.split()}
_BUILTINS: dict[str, Callable[..., Any]] = {
    "int": _int,
    "float": _float,
    "len": _len,
    "range": _range,
    "isinstance": _isinstance,
    "type": _type,
}
_BY_ID = {id(getattr(math, name)): function for name, function in _MATH.items()}


@contextmanager
def following_sizes(namespaces: Iterable[Namespace]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(
            patched(torch.nn.functional, "scaled_dot_product_attention", _attention)
        )
        for space in namespaces:
            for name, value in list(space.items()):
                if value is math:
                    stack.enter_context(module_patched(space, name, _MATH))
                elif id(value) in _BY_ID:
                    stack.enter_context(patched(space, name, _BY_ID[id(value)]))
            stack.enter_context(builtin_calls_patched(space, _BUILTINS))
        yield


@contextmanager
def exact_size_arithmetic() -> Iterator[None]:
    """For an exporter. It writes `//` of sizes as a division that rounds towards 0."""
    divide: Callable[[Any, Any], Any] = torch.SymInt.__floordiv__

    def floor_divide(size: Any, by: Any) -> Any:
        is_models = isinstance(by, int) and by > 1 and model_frame() is sys._getframe(2)
        # `T - 3` is left as it is, since few models run where that is negative.
        is_falling = is_models and not is_known(size >= -(2**20))
        return divide(size - size % by if is_falling else size, by)

    with patched(torch.SymInt, "__floordiv__", floor_divide):
        yield


def _attention(*args: Any, **named: Any) -> Any:
    """torch takes no test of sizes here, as in `is_causal=length > 1`."""
    if "is_causal" in named:
        named["is_causal"] = bool(named["is_causal"])
    return _ATTENTION(*args, **named)
