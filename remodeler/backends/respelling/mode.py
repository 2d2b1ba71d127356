"""Applies the replacements while a module is traced. Verification runs the source without."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch
from torch.overrides import TorchFunctionMode, redispatch_function

from remodeler.providers.pytorch.ops import in_torchs_words

# By torch's function, one that takes its arguments. None leaves the call as it is.
Spellings: TypeAlias = Mapping[Any, Callable[..., Any]]

_WRITTEN_IN_OTHER_OPS = ("torch.nn.functional", "torch.functional")


class Respelling(TorchFunctionMode):
    """The calls that a spelling makes are respelt in turn, by all spellings but itself."""

    def __init__(self, *tables: Spellings) -> None:
        super().__init__()
        self._tables, self._at_work = tables, list[Callable[..., Any]]()

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        named = kwargs or {}
        for table in self._tables:
            if (spelling := table.get(func)) and spelling not in self._at_work:
                self._at_work.append(spelling)
                try:
                    with self:
                        result = spelling(*args, **in_torchs_words(named))
                finally:
                    self._at_work.pop()
                if result is not None:
                    return result
        if inspect.isfunction(func) and func.__module__ in _WRITTEN_IN_OTHER_OPS:
            with self:
                return redispatch_function(func, types, args, named)  # type: ignore[no-untyped-call]
        return func(*args, **named)

    @contextmanager
    def in_calls_of(self, module: torch.nn.Module) -> Iterator[None]:
        """An exporter runs its own graph again, and that must not be respelt a second time."""
        forward = module.forward

        def respelt(*inputs: Any, **named: Any) -> Any:
            with self:
                return forward(*inputs, **named)

        respelt.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]
        module.forward = respelt  # not a hook, which torch.export leaves open after an error
        try:
            yield
        finally:
            vars(module).pop("forward", None)
