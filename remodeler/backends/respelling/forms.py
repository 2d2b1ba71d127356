"""Gives one spelling to every form in which an op can be called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.backends.respelling.mode import Spellings


def forms(*names: str) -> Iterator[Any]:
    """An op as a function, as a method and as the overloads that a saved program calls."""
    for name in names:
        owners = (torch, Tensor, functional, torch.special, torch.linalg)
        yield from (getattr(owner, name) for owner in owners if hasattr(owner, name))
        for prefix in ("", "special_", "linalg_"):
            if not name.startswith("__") and (
                packet := getattr(torch.ops.aten, prefix + name, None)
            ):
                yield from (getattr(packet, overload) for overload in packet.overloads())


def by_name(spellings: Mapping[str, Callable[..., Any]]) -> Spellings:
    """A key lists the names of one op, with spaces between them."""
    table: dict[Any, Callable[..., Any]] = {}
    for names, spelling in spellings.items():
        plain, in_place = _guarded(spelling, False), _guarded(spelling, True)
        for name in names.split():
            is_operator = name.startswith("__")
            table |= dict.fromkeys(forms(name), plain)
            table |= dict.fromkeys(forms(f"__i{name[2:]}" if is_operator else f"{name}_"), in_place)
    return table


def each_axis(value: Any, input: Tensor) -> Sequence[Any]:
    """A resize's size or factor, for each axis after the batch and the channels."""
    return value if isinstance(value, Sequence) else [value] * (input.ndim - 2)


def type_of(*pair: Any) -> torch.dtype:
    """Of an op on two tensors, numbers or sizes."""
    a, b = (1 if isinstance(each, torch.SymInt) else each for each in pair)
    return torch.result_type(a, b)


def floats(*operands: Any) -> list[Tensor]:
    """Tensors and numbers, as tensors of the float type that torch would compute in."""
    like = next(each for each in operands if isinstance(each, Tensor))
    dtype = type_of(operands[0], operands[-1])
    dtype = dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()
    return [
        each.to(dtype) if isinstance(each, Tensor) else like.new_zeros((), dtype=dtype) + each
        for each in operands
    ]


def _guarded(spelling: Callable[..., Any], is_in_place: bool) -> Callable[..., Any]:
    """The spelling for any call of its op: in place, with `out`, or in a form that it lacks."""
    parameters = inspect.signature(spelling)

    def call(*args: Any, **named: Any) -> Any:
        writes = is_in_place or named.pop("inplace", False)
        target = named.pop("out", args[0] if writes else None)
        try:
            parameters.bind(*args, **named)
        except TypeError:
            return None
        result = spelling(*args, **named)
        return result if result is None or target is None else target.copy_(result)

    return call
