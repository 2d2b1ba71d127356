"""Turns a decoder's cache into plain tensors and back, whatever kinds of layer it has."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from transformers import Cache, DynamicCache, cache_utils

from remodeler.providers.transformers.inputs import Tensors

Past = Sequence[Tensors]  # for each layer, such as `key` and `value`, or `conv` and `recurrent`

_GROWING = {"keys": "key", "values": "value"}  # as [batch, heads, length, width]
# These keep every position, so that a window is the mask's work.
_UNWINDOWED = {
    "DynamicSlidingWindowLayer": "DynamicLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer": "LinearAttentionAndFullAttentionLayer",
}


class _Slot(NamedTuple):
    """Where a layer keeps one tensor: in an attribute, or under a key of one."""

    attribute: str
    key: object
    shape: tuple[int, ...]
    dtype: torch.dtype


class CacheLayout:
    """It is learnt from a cache that the model itself has filled, and keeps no tensor of it."""

    def __init__(self, own: Any) -> None:
        self._slots = [dict(_slots_of(layer)) for layer in own.layers]
        self._blanks = [_blank(layer) for layer in own.layers]
        names = {name for slots in self._slots for name in slots}
        self.grows, self.is_recurrent = "key" in names, not names <= {"key", "value"}

    def empty(self, rows: int, device: torch.device) -> Past:
        """What the first call takes."""

        def zeros(slot: _Slot) -> torch.Tensor:
            shape = [rows, *slot.shape[1:]]
            if slot.attribute in _GROWING:
                shape[2] = 0
            return torch.zeros(shape, dtype=slot.dtype, device=device)

        return [{name: zeros(slot) for name, slot in slots.items()} for slots in self._slots]

    def axes(self) -> dict[str, dict[int, str]]:
        return {
            f"past_{i}_{name}": {0: "BATCH", 2: "PAST"}
            if slot.attribute in _GROWING
            else {0: "BATCH"}
            for i, slots in enumerate(self._slots)
            for name, slot in slots.items()
        }

    def filled(self, past: Past) -> DynamicCache:
        cache = DynamicCache()
        for blank, slots, tensors in zip(self._blanks, self._slots, past, strict=True):
            layer = _copied(blank)
            for name, slot in slots.items():
                # A state is written in place.
                tensor = tensors[name] if slot.attribute in _GROWING else tensors[name].clone()
                if slot.key is None:
                    setattr(layer, slot.attribute, tensor)
                else:
                    getattr(layer, slot.attribute)[slot.key] = tensor
            if hasattr(layer, "cumulative_length_linear"):
                layer.cumulative_length_linear = torch.zeros((), dtype=torch.long) + length_of(past)
            cache.layers.append(layer)
        return cache

    def flat(self, cache: Any) -> list[Tensors]:
        return [
            {name: _held(layer, slot) for name, slot in slots.items()}
            for layer, slots in zip(cache.layers, self._slots, strict=True)
        ]


def length_of(past: Past) -> int:
    return next((tensors["key"].shape[2] for tensors in past if "key" in tensors), 0)


def own_cache(result: Any) -> Any:
    """None where a result has no cache, or one of a class that the model brings itself."""
    cache: Any = next((value for value in result.values() if isinstance(value, Cache)), None)
    return cache if type(getattr(cache, "self_attention_cache", cache)) is DynamicCache else None


def _slots_of(layer: Any) -> Iterator[tuple[str, _Slot]]:
    for attribute, value in vars(layer).items():
        stem = _GROWING.get(attribute, attribute.removesuffix("_states"))
        for key, tensor in value.items() if isinstance(value, dict) else [(None, value)]:
            if isinstance(tensor, torch.Tensor) and tensor.ndim > 1:
                slot = _Slot(attribute, key, tuple(tensor.shape), tensor.dtype)
                yield f"{stem}_{key}" if key else stem, slot


def _held(layer: Any, slot: _Slot) -> Any:
    value = getattr(layer, slot.attribute)
    return value if slot.key is None else value[slot.key]


def _copied(layer: Any) -> Any:
    twin = copy.copy(layer)
    vars(twin).update({k: v.copy() for k, v in vars(layer).items() if isinstance(v, dict)})
    return twin


def _blank(layer: Any) -> Any:
    blank = _copied(layer)
    if unwindowed := _UNWINDOWED.get(type(layer).__name__):
        blank.__class__ = getattr(cache_utils, unwindowed)
    for name, value in vars(blank).items():
        if isinstance(value, torch.Tensor):
            vars(blank)[name] = None
        elif isinstance(value, dict):
            value.update({k: None for k, each in value.items() if isinstance(each, torch.Tensor)})
    return blank
