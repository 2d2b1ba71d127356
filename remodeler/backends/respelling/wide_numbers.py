"""litert-torch takes a Python integer for an int32, and LiteRT has no `abs` of an int64."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.forms import by_name, forms
from remodeler.backends.respelling.mode import Spellings

_OPS = (
    *("add", "sub", "mul", "div", "floor_divide", "remainder", "fmod", "bitwise_and"),
    *("bitwise_or", "bitwise_xor", "eq", "ne", "lt", "le", "gt", "ge"),
)
_OPERATORS = ("radd", "rmul", "floordiv", "mod", "and", "or", "xor", "eq")


def _as_tensor(
    op: Callable[..., Any], input: Any, other: Any = None, *rest: Any, **named: Any
) -> Any:
    if not (isinstance(input, Tensor) and type(other) is int and 2**31 <= abs(other) < 2**63):
        return None
    dtype = input.dtype if input.is_floating_point() else torch.int64
    return getattr(op, "overloadpacket", op)(
        input, torch.tensor(other, dtype=dtype), *rest, **named
    )


def _abs(input: Tensor) -> Tensor | None:
    return torch.maximum(input, 0 - input) if input.dtype == torch.int64 else None


WIDE_NUMBERS: Spellings = {
    op: partial(_as_tensor, op)
    for op in forms(*_OPS, *(f"{name}_" for name in _OPS), *(f"__{name}__" for name in _OPERATORS))
} | dict(by_name({"abs absolute __abs__": _abs}))
