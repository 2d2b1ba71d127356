"""Finds the globals, closure variables and class attributes that a module's own code names."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from remodeler.providers.pytorch.frames import is_models_own


class Variables(MutableMapping[str, Any]):
    """A live view of them. Each can be set, and none is ever added or deleted."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._places: dict[str, tuple[Any, str]] = {}  # a dict and a key, or an object's attribute
        self._visited: set[tuple[FunctionType, type]] = set()
        self.namespaces = {id(each): vars(each) for each in module.modules()}
        self.names: set[str] = set()  # all that the code mentions
        for each in module.modules():
            for value in (inspect.getattr_static(each, "forward", None), *vars(each).values()):
                self._visit(value, type(each))

    def _visit(self, function: Any, owner: type) -> None:
        if not isinstance(function, FunctionType) or (function, owner) in self._visited:
            return
        self._visited.add((function, owner))
        self._visit(getattr(function, "__wrapped__", None), owner)
        if not is_models_own(code := function.__code__):
            return
        names, space = set(_names_in(code)), function.__globals__
        self.names |= names
        self.namespaces[id(space)] = space
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        places = {name: (space, name) for name in names & space.keys()}
        places |= {name: (cell, "cell_contents") for name, cell in cells}  # type: ignore[misc]
        holders = [*owner.__mro__, *(_value_at(*place) for place in places.values())]
        found: list[tuple[str, tuple[Any, str]]] = [*places.items()]
        found += [
            (f"{holder.__name__}.{name}", (holder, name))
            for holder in holders
            if isinstance(holder, type | FunctionType)
            for name in names & vars(holder).keys()
            if not name.startswith("__")
        ]
        found.append((f"{function.__name__}.__defaults__", (function, "__defaults__")))
        for name, place in sorted(found, key=lambda each: each[0]):
            value = _value_at(*place)
            if isinstance(value, FunctionType):
                if value.__globals__ is space or place[0] in owner.__mro__:
                    self._visit(value, owner)
            elif not (isinstance(value, type | ModuleType) or hasattr(type(value), "__get__")):
                self._add(name, place)

    def _add(self, name: str, place: tuple[Any, str]) -> None:
        while self._places.setdefault(name, place)[0] is not place[0]:
            name += "'"  # another file or closure has one of this name

    def __getitem__(self, name: str) -> Any:
        return _value_at(*self._places[name])

    def __setitem__(self, name: str, value: Any) -> None:
        holder, key = self._places[name]
        if isinstance(holder, dict):
            holder[key] = value
        elif self[name] is not value:
            setattr(holder, key, value)

    def __delitem__(self, name: str) -> None:
        raise TypeError("a variable cannot be deleted")

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _value_at(holder: Any, key: str) -> Any:
    with suppress(ValueError):  # a cell that is still empty
        return holder.get(key) if isinstance(holder, dict) else getattr(holder, key, None)
    return None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
