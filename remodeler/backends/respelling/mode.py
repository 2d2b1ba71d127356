"""Applies the replacements while a module is traced. Verification runs the source without."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from torch.overrides import TorchFunctionMode

# By torch's function, one that takes its arguments. None leaves the call as it is.
Spellings: TypeAlias = Mapping[Any, Callable[..., Any]]


class Respelling(TorchFunctionMode):
    def __init__(self, *tables: Spellings) -> None:
        super().__init__()
        self._spellings = {func: other for table in tables for func, other in table.items()}

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        other = self._spellings.get(func)
        result = other(*args, **kwargs or {}) if other else None
        return func(*args, **kwargs or {}) if result is None else result
