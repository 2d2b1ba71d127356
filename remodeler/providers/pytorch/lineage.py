"""Tracks which inputs each tensor of a run comes from, and which tensors must be equal."""

from __future__ import annotations

from collections.abc import MutableMapping, Sequence
from itertools import count
from types import EllipsisType, NoneType
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from remodeler.providers.assumptions import FROM_ALL, FROM_SIZES, Origin, origin_of_input
from remodeler.providers.pytorch.ops import mapped, tensors_within
from remodeler.torch_internals import viewed_tensor, write_count

_PLAIN = (int, float, str, NoneType, EllipsisType, torch.dtype, torch.device)


class _Entry(NamedTuple):
    origin: Origin
    value: int  # equal for tensors that the same ops made from the same values
    writes: int


class Lineage:
    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        self._entries: MutableMapping[torch.Tensor, _Entry] = WeakIdKeyDictionary()
        self._serial = count()
        self._values: dict[str, int] = {}
        for position, tensor in enumerate(inputs):
            self._set(tensor, origin_of_input(position), next(self._serial))

    def origin_of(self, *tensors: torch.Tensor) -> Origin:
        origin = 0
        for tensor in tensors:
            for each in (tensor, viewed_tensor(tensor)):
                if each is not None and (entry := self._entries.get(each)):
                    origin |= entry.origin
        return origin

    def call_text(self, name: str, args: Any, named: dict[str, Any]) -> str:
        """Equal for two calls that must give the same result."""
        return repr((name, mapped((args, named), self._spelling)))

    def enter(self, name: str, args: Any, call: str, given: list[Any], result: Any) -> None:
        """`call` is the `call_text` from before the op, and is empty for a random one."""
        takes_shape_only = name.endswith("_like") or name.startswith("new_")
        origin = self.origin_of(*(given[1:] if takes_shape_only else given))
        if takes_shape_only or not given:
            origin |= FROM_SIZES
        if not call:
            origin, call = FROM_ALL, str(next(self._serial))
        made = tensors_within(result) or given[:1]  # `x[i] = y` returns nothing
        for position, tensor in enumerate(made):
            if _is_whole_slice(name, args, tensor):
                value = self._value_of(args[0])
            else:
                value = self._values.setdefault(f"{position} {call}", next(self._serial))
            self._set(tensor, origin, value)
            base = viewed_tensor(tensor)
            if base is not None and any(tensor is each for each in given):
                self._set(base, origin, next(self._serial))

    def _set(self, tensor: torch.Tensor, origin: Origin, value: int) -> None:
        self._entries[tensor] = _Entry(origin, value, write_count(tensor))

    def _value_of(self, tensor: torch.Tensor) -> int:
        entry = self._entries.get(tensor)
        if entry is None or entry.writes != write_count(tensor):
            self._set(tensor, self.origin_of(tensor), next(self._serial))
        return self._entries[tensor].value

    def _spelling(self, part: Any) -> Any:
        if isinstance(part, torch.Tensor):
            return {"tensor": self._value_of(part)}
        return part if isinstance(part, _PLAIN) else {"object": next(self._serial)}


def _is_whole_slice(name: str, args: Any, result: torch.Tensor) -> bool:
    if name != "__getitem__" or result.shape != args[0].shape:
        return False
    keys = args[1] if isinstance(args[1], tuple) else (args[1],)
    return all(isinstance(key, slice | EllipsisType) for key in keys)
