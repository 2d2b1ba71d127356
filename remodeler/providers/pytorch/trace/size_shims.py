"""`int()`, `float()`, `len()`, `range()` and `math`, made to keep a traced size symbolic.

Python's own versions turn it into a number, which is then baked into the export. These take their
place while a tracer runs, and only in the Python modules where a size was seen to be lost.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from remodeler.patches import Namespace, builtin_calls_patched, module_patched, patched, supplied
from remodeler.providers.pytorch.frames import model_frame
from remodeler.providers.pytorch.trace.size_formulas import short_fraction
from remodeler.providers.pytorch.trace.size_tensors import (
    as_size,
    float_of,
    is_number,
    numbers_as_in_python,
    to_digits,
    whole_of,
)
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
        if is_number(value):
            return whole_of("trunc", value) if kind is int else float_of("float", value)
        number = value.reshape(()).to(dtype)  # type: ignore[union-attr]
        return as_size(number) if kind is int else number
    if is_number(value) and kind is int:
        value = whole_of("trunc", value)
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
    is_rounding = name in ("floor", "ceil", "trunc")
    if is_rounding and is_number(value):
        return whole_of(name, value)
    if is_rounding and isinstance(value, SYMBOLIC):
        return getattr(math, name)(value)
    if not (isinstance(value, SYMBOLIC) or is_number(value) or _is_recorded(value)):
        return getattr(math, name)(value, *rest)
    if name in ("sqrt", "pow"):
        return (value if is_number(value) else _float(value)) ** (rest[0] if rest else 0.5)
    if isinstance(value, SYMBOLIC) or is_number(value):
        result = float_of(name, value)
        return float_of("div", result, math.log(*rest)) if rest else result
    result = getattr(torch, name)(torch.zeros(()) + value) / (math.log(*rest) if rest else 1)
    return result.long() if is_rounding else result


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
_DIVMOD: dict[str, Callable[[Any, Any], Any]] = {
    "__divmod__": lambda a, b: (a // b, a % b),
    "__rdivmod__": lambda b, a: (a // b, a % b),
}
_BY_ID = {id(getattr(math, name)): function for name, function in _MATH.items()}


@contextmanager
def following_sizes(namespaces: Iterable[Namespace]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(
            patched(torch.nn.functional, "scaled_dot_product_attention", _attention)
        )
        for kind in (torch.SymInt, torch.SymFloat, torch.Tensor):
            for name, ours in _DIVMOD.items():
                stack.enter_context(supplied(kind, name, ours, lambda a, b: NotImplemented))
        stack.enter_context(patched(torch.SymInt, "__round__", to_digits))
        for space in namespaces:
            for name, value in list(space.items()):
                if value is math:
                    stack.enter_context(module_patched(space, name, _MATH))
                elif id(value) in _BY_ID:
                    stack.enter_context(patched(space, name, _BY_ID[id(value)]))
            stack.enter_context(builtin_calls_patched(space, _BUILTINS))
        yield


@contextmanager
def exact_size_arithmetic(*, has_shims: bool) -> Iterator[None]:
    """For an exporter. It writes `//` of sizes as a division that rounds towards 0."""
    divide: Callable[[Any, Any], Any] = torch.SymInt.__floordiv__

    def floor_divide(size: Any, by: Any) -> Any:
        if isinstance(by, float | torch.SymFloat):
            return _float_quotient(size, by)
        is_models = isinstance(by, int) and by > 1 and model_frame() is sys._getframe(2)
        # `T - 3` is left as it is, since few models run where that is negative.
        is_falling = is_models and not is_known(size >= -(2**20))
        return divide(size - size % by if is_falling else size, by)

    with (
        patched(torch.SymInt, "__floordiv__", floor_divide),
        patched(torch.SymFloat, "__floordiv__", _float_quotient),
        numbers_as_in_python() if has_shims or is_jit_tracing() else nullcontext(),
    ):
        yield


def _float_quotient(value: Any, by: Any) -> Any:
    """torch rounds the rounded quotient down, so that its `1 // 0.1` is 10."""
    if isinstance(by, int | float) and short_fraction(by) is not None and by > 0:
        return torch.sym_float(math.floor(value / by))  # type: ignore[no-untyped-call]
    return torch.sym_float(math.floor((value - value % by) / by + 0.5))  # type: ignore[no-untyped-call]


def _attention(*args: Any, **named: Any) -> Any:
    """torch takes no test of sizes here, as in `is_causal=length > 1`."""
    if "is_causal" in named:
        named["is_causal"] = bool(named["is_causal"])
    return _ATTENTION(*args, **named)
