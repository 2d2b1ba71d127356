"""Makes the tensors that stand for sizes in a trace behave as Python's numbers do.

TorchScript's tracer gives every size as a tensor, and so do our shims for `math.log` and its like.
Such a tensor carries a mark: its formula if it is a float, and else itself.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from remodeler.patches import patched, supplied
from remodeler.providers.pytorch.ops import name_of_op
from remodeler.providers.pytorch.trace.size_formulas import (
    ROUNDINGS,
    Formula,
    as_float,
    as_whole,
    short_fraction,
)
from remodeler.torch_internals import is_jit_tracing, untraced

_MARK = "remodeler_number"
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "floordiv")},
    "div": operator.truediv,
    "remainder": operator.mod,
    "pow": math.pow,
}
_SYNONYMS = {"truediv": "div", "mod": "remainder", "floor_divide": "floordiv"}
_IN_PYTHON: dict[str, Any] = {
    **_ARITHMETIC,
    "float": float,
    "round": round,
    "minimum": min,
    "maximum": max,
    "truncdiv": lambda a, b: math.trunc(a / b),
    "sign": lambda a: (a > 0) - (a < 0),
}


class _Tensors:
    def typed(self, value: Any, dtype: str) -> Any:
        kind = getattr(torch, dtype)
        if not isinstance(value, Tensor):
            value = torch.scalar_tensor(value, dtype=kind)
        elif value.dtype != kind:
            value = value.to(kind)
        # TorchScript's exporter takes a float64 scalar for float32, and leaves a vector alone.
        if dtype == "float64":
            return value.reshape(1)
        return value.select(0, 0) if value.ndim else value

    def apply(self, op: str, *operands: Any) -> Any:
        if op in ("floordiv", "truncdiv"):
            return torch.div(*operands, rounding_mode=op.removesuffix("div")).to(torch.int64)
        return getattr(torch, op)(*operands)


TENSORS = _Tensors()

# A target that has no float64 sets another way to round a formula.
ROUNDER: ContextVar[Callable[[str, Formula], Any]] = ContextVar("rounder")


def in_python(formula: Any, value_of: Callable[[Any], Any]) -> Any:
    """Python's result, or NaN for its error. `value_of` gives a number or an array for a leaf."""
    if not isinstance(formula, Formula):
        return formula if isinstance(formula, int | float) else value_of(formula)
    function = _IN_PYTHON.get(formula.op) or getattr(math, formula.op)

    def result(*numbers: Any) -> Any:
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            return math.nan

    parts = [in_python(each, value_of) for each in formula.operands]
    with np.errstate(all="ignore"):
        return np.frompyfunc(result, len(parts), 1)(*parts)


def example_in(size: Tensor) -> int:
    with untraced():
        return int(size.tolist())  # type: ignore[call-overload, no-any-return]


def as_size(value: Any) -> Any:
    if isinstance(value, Tensor):
        setattr(value, _MARK, True)
    return value


def is_number(value: Any) -> bool:
    """Whether it is a tensor that is a Python number in a real call."""
    return isinstance(value, Tensor) and hasattr(value, _MARK)


def _operand(value: Any) -> Any:
    mark = getattr(value, _MARK, None)
    return mark if isinstance(mark, Formula) else value


def float_of(op: str, *operands: Any) -> Tensor:
    formula = Formula(op, *map(_operand, operands))
    result: Tensor = as_float(formula, TENSORS)
    if any(result is each for each in operands):
        result = result.clone()
    setattr(result, _MARK, formula)
    return result


def whole_of(rounding: str, value: Any) -> Any:
    if not isinstance(formula := _operand(value), Formula):
        return value
    plain: Callable[[str, Formula], Any] = partial(as_whole, graph=TENSORS)
    return as_size(ROUNDER.get(plain)(rounding, formula))


def scaled_size(size: Any, factor: float) -> Any:
    """`floor(size * factor)` as Python gives it, for a size in any tracer's form."""
    if (ratio := short_fraction(factor)) is not None:
        return size * ratio.numerator // ratio.denominator
    if isinstance(size, Tensor):
        return whole_of("floor", Formula("mul", size, factor))
    return math.floor(size * factor)


def _is_float(value: Any) -> bool:
    return isinstance(_operand(value), Formula | float | torch.SymFloat)


def _are_numbers(values: Any) -> bool:
    plain = (int, float, torch.SymInt, torch.SymFloat)
    return any(map(is_number, values)) and all(is_number(v) or isinstance(v, plain) for v in values)


def _parsed(name: str) -> tuple[str, bool]:
    """The op behind a method's name, and whether its operands are swapped."""
    bare = name.strip("_")
    for op in (bare, bare[1:]) if name.startswith(("__r", "__i")) else (bare,):
        if (own := _SYNONYMS.get(op, op)) in _ARITHMETIC:
            return own, op != bare and name.startswith("__r")
    return "", False


class _Numbers(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = name_of_op(func)
        if not kwargs and _are_numbers(args):
            op, is_swapped = _parsed(name)
            if op:
                return _arithmetic(op, args[::-1] if is_swapped else args)
            if name in ("__int__", "__float__") and _is_float(args[0]) and is_jit_tracing():
                return (int if name == "__int__" else float)(
                    in_python(_operand(args[0]), example_in)
                )
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Size):
            for size in result:
                as_size(size)
        elif name in ("size", "numel", "nelement"):
            as_size(result)
        elif is_number(result):  # `as_tensor` hands it back, and it is a tensor from then on
            return result.clone()
        return result


def _arithmetic(op: str, operands: Any) -> Any:
    is_root = op == "pow" and isinstance(operands[1], int) and operands[1] < 0
    if op == "div" or is_root or any(map(_is_float, operands)):
        return float_of(op, *operands)
    return as_size((operator.pow if op == "pow" else _ARITHMETIC[op])(*operands))


def _extreme(op: str, own: Callable[..., Any], *values: Any, **named: Any) -> Any:
    listed = values[0] if len(values) == 1 and isinstance(values[0], tuple | list) else values
    if named or len(listed) < 2 or not _are_numbers(listed):
        return own(*values, **named)
    if any(map(_is_float, listed)):
        return reduce(partial(float_of, op), listed)
    return as_size(reduce(getattr(torch, op), (TENSORS.typed(each, "int64") for each in listed)))


def _rounded(rounding: str, value: Tensor, *digits: int) -> Any:
    if is_number(value) and not digits:
        return whole_of(rounding, value)
    if is_number(value) and not _is_float(value):
        return to_digits(value, *digits)
    return _rounded_value(rounding, value, *digits)


def _rounded_value(rounding: str, value: Tensor, *digits: int) -> Any:
    return getattr(math, rounding, round)(float(value), *digits)


def to_digits(size: Any, digits: int | None = None) -> Any:
    """`round` of a whole number, which only negative digits change."""
    return size if digits is None or digits >= 0 else round(size / 10**-digits) * 10**-digits


@contextmanager
def numbers_as_in_python() -> Iterator[None]:
    with ExitStack() as stack:
        for rounding in ROUNDINGS:
            ways = partial(_rounded, rounding), partial(_rounded_value, rounding)
            stack.enter_context(supplied(Tensor, f"__{rounding}__", *ways))
        if is_jit_tracing():  # torch.export has its own
            for name, op in (("min", "minimum"), ("max", "maximum")):
                ours = partial(_extreme, op, getattr(builtins, name))
                stack.enter_context(patched(builtins, name, ours))
        stack.enter_context(_Numbers())
        yield
