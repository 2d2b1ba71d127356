"""Flattens nested values (tuples, lists, dicts, dataclasses) to tensors, and rebuilds them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.torch_internals import pytree

_PLAIN_TENSOR = frozenset([torch.Tensor])
_NUMBER_TYPES: list[tuple[tuple[type, ...], torch.dtype]] = [
    ((bool, torch.SymBool), torch.bool),
    ((int, torch.SymInt), torch.int64),
    ((float, torch.SymFloat), torch.float32),
]


def members(value: Any) -> list[tuple[Any, Any]] | None:
    """A container's keys and items; None for anything else."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if not pytree.tree_is_leaf(value):
        return list(enumerate(pytree.tree_leaves(value)))
    return None


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Everything that is no container, named by its path: `states_0`, `cache_key`."""
    inside = None if isinstance(value, torch.Tensor) else members(value)
    if inside is None:
        yield name, value
    for key, item in inside or ():
        yield from leaves(item, f"{name}_{key}" if name else str(key))


def tensors_in(value: Any, name: str = "") -> list[tuple[str, torch.Tensor]]:
    return [(path, leaf) for path, leaf in leaves(value, name) if isinstance(leaf, torch.Tensor)]


def refill(template: Any, tensors: Iterator[torch.Tensor]) -> Any:
    """A value like the template, with the next tensors in place of its own."""
    if isinstance(template, torch.Tensor):
        return next(tensors)
    inside = members(template)
    if inside is None or isinstance(template, torch.Size):
        return template
    filled = {key: refill(item, tensors) for key, item in inside}
    if isinstance(template, tuple | list):
        make = getattr(type(template), "_make", type(template))
        return make(filled.values())
    if isinstance(template, Mapping):
        if not isinstance(template, dict) and not hasattr(template, "__setitem__"):
            return filled
        clone: Any = copy.copy(template)
        for key, item in filled.items():
            clone[key] = item
        return clone
    if dataclasses.is_dataclass(template):
        clone = copy.copy(template)
        for key, item in filled.items():
            object.__setattr__(clone, key, item)  # it may be frozen
        return clone
    return pytree.tree_unflatten(filled.values(), pytree.tree_structure(template))


def named_outputs(result: Any) -> list[tuple[str, torch.Tensor]]:
    """A result's tensors. A number becomes one; None and text are skipped."""
    has_names = any(isinstance(key, str) for key, _ in members(result) or ())
    found = []
    for name, leaf in leaves(result, "" if has_names else "output"):
        if not isinstance(leaf, torch.Tensor):
            if leaf is None or isinstance(leaf, str):
                continue
            dtype = next((dtype for types, dtype in _NUMBER_TYPES if isinstance(leaf, types)), None)
            if dtype is None:
                raise RemodelerError(
                    f"output {quoted(name)} is a {type(leaf).__name__}, which cannot be flattened: "
                    "return tensors, in tuples, lists, dicts or dataclasses"
                )
            leaf = torch.scalar_tensor(leaf, dtype=dtype)
        found.append((name, leaf))
    return found


def flat_outputs(result: Any) -> tuple[torch.Tensor, ...]:
    """The tensors of `named_outputs`, with the two usual forms kept quick."""
    if type(result) is torch.Tensor:
        return (result,)
    if type(result) is tuple and _PLAIN_TENSOR.issuperset(map(type, result)):
        return result
    return tuple(tensor for _, tensor in named_outputs(result))
