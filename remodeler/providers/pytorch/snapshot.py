"""Saves all that a call could change in a module, to detect the changes and to undo them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, MutableMapping
from logging import Logger
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from remodeler.providers.pytorch.variables import Variables
from remodeler.torch_internals import own_tables, write_count

_DEPTH = 3  # of containers and plain objects, below a module
_SMALL = 4096  # values; a larger parameter is watched, but not copied
_OPAQUE = (type, ModuleType, FunctionType, MethodType, Logger)
_ABSENT = object()


class Snapshot:
    def __init__(self, module: torch.nn.Module | Variables) -> None:
        self._containers: dict[int, tuple[str, Any, Any]] = {}
        self._tensors: dict[int, tuple[str, Any, Any, int]] = {}
        self._modes: list[tuple[torch.nn.Module, bool]] = []
        if isinstance(module, Variables):
            self._add("", module, _DEPTH)
            return
        for path, each in module.named_modules():
            self._modes.append((each, each.training))
            prefix = f"{path}." if path else ""
            is_script = isinstance(each, torch.jit.ScriptModule)
            for table in (*([] if is_script else own_tables(each)), vars(each)):
                self._add(prefix, table, _DEPTH)
        for name, buffer in module.named_buffers():  # TorchScript keeps its own elsewhere
            self._add(name, buffer, 0)

    def _add(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, torch.Tensor):
            if id(value) not in self._tensors and not value.is_meta:
                is_large = isinstance(value, torch.nn.Parameter) and value.numel() > _SMALL
                kept = None if is_large or value.is_inference() else value.detach().clone()
                self._tensors[id(value)] = name, value, kept, write_count(value)
        elif isinstance(value, np.ndarray):
            self._tensors.setdefault(id(value), (name, value, value.copy(), 0))
        elif depth < 0 or id(value) in self._containers or isinstance(value, torch.nn.Module):
            return
        elif isinstance(value, dict | list | set | deque | Variables):
            self._containers[id(value)] = name, value, _plain_copy(value)
            for key, item in _entries(value):
                if not isinstance(item, str | int | float | None):
                    self._add(_member(name, key), item, depth - 1)
        elif isinstance(value, tuple):
            for key, item in enumerate(value):
                self._add(_member(name, key), item, depth - 1)
        elif not isinstance(value, _OPAQUE) and isinstance(getattr(value, "__dict__", None), dict):
            self._add(f"{name}.", vars(value), depth - 1)

    def changes(self) -> dict[str, tuple[Any, Any]]:
        """By name: the dict and the key of what was changed, or else the thing itself and None."""
        found: dict[str, tuple[Any, Any]] = {}
        for name, now, before in self._containers.values():
            if not name.endswith(".") and name:
                found |= {} if _same_items(now, before) else {name: (now, None)}
            elif not _same_items(now, before):
                keys = (k for k in now if not _same(now[k], before.get(k, _ABSENT)))
                found |= {f"{name}{key}": (now, key) for key in keys if key != "training"}
        return found | {
            n: (now, None) for n, now, *was in self._tensors.values() if _differs(now, *was)
        }

    def restore(self) -> None:
        for _, now, before in self._containers.values():
            if not _same_items(now, before):
                if not isinstance(now, Variables):
                    now.clear()
                (now.update if isinstance(now, MutableMapping | set) else now.extend)(before)
        for module, mode in self._modes:
            if module.training != mode:
                module.training = mode  # TorchScript keeps it outside `vars`
        with torch.no_grad():
            for _, now, before, writes in self._tensors.values():
                if before is not None and _differs(now, before, writes):
                    if isinstance(now, torch.Tensor) and now.shape != before.shape:
                        now.data = before
                    now[...] = before


def _plain_copy(container: Any) -> Any:
    """A subclass's own copy may differ from it, as where it rewrites its keys."""
    if isinstance(container, dict | Variables):
        return dict(container.items())
    return set(container) if isinstance(container, set) else list(container)


def _entries(container: Any) -> Iterator[tuple[Any, Any]]:
    return (
        iter(container.items()) if isinstance(container, dict | Variables) else enumerate(container)
    )


def _member(name: str, key: Any) -> str:
    return f"{name}{key}" if name.endswith(".") or not name else f"{name}[{key!r}]"


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)


def _same_items(now: Any, before: Any) -> bool:
    if len(now) != len(before):
        return False
    if isinstance(now, dict | Variables) and not all(map(_same, now.values(), before.values())):
        return False
    return bool(now == before) if isinstance(now, set) else all(map(_same, now, before))


def _differs(now: Any, before: Any, writes: int) -> bool:
    """A write through `.data` is not counted, so values are compared where they were kept."""
    if isinstance(now, np.ndarray):
        return bool(now.tobytes() != before.tobytes())
    if before is None or now.layout != torch.strided or write_count(now) != writes:
        return write_count(now) != writes
    if now.shape != before.shape:
        return True
    if torch.equal(now, before):
        return False
    return not torch.allclose(now, before, rtol=0, atol=0, equal_nan=True)
