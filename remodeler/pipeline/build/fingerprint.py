"""Hashes live Python objects by what they hold, and a user's functions and classes by their code.

What is installed counts by its name and its package's files. A comment, a line number and an
address in memory count for nothing.
"""

from __future__ import annotations

import dis
import hashlib
import logging
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

from remodeler.model.errors import cause_of
from remodeler.providers.own_modules import is_installed
from remodeler.schema.hashes import file_hash, value_hash

_BY_VERSION = {"remodeler", "torch", "numpy", *sys.stdlib_module_names}  # the tools' part has these
_COMPILED = (".so", ".pyd")
_STATELESS = (logging.Logger, type(threading.Lock()), type(threading.RLock()))
# Notes for people and for tools, which Python keeps beside a class's or a module's own names.
_NOTES = {
    *("__dict__", "__weakref__", "__doc__", "__module__", "__annotations__", "_abc_impl"),
    *("__firstlineno__", "__slotnames__", "__builtins__", "__loader__", "__spec__", "__cached__"),
    *("__file__", "__path__", "__warningregistry__"),
}
_OF_CODE = (
    "code",
    "consts",
    "names",
    "varnames",
    "freevars",
    "argcount",
    "flags",
    "exceptiontable",
)


class Unknowable(Exception):
    """Nothing shows whether it has changed, for the reason in the message."""


class Fingerprint:
    """`stand_in` gives what to hash in an object's place, or None for the object itself."""

    def __init__(self, root: Path, stand_in: Callable[[Any], object] = lambda _: None) -> None:
        self._root, self._stand_in = root.resolve(), stand_in
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}  # it holds each, so that no id is reused
        self.codes: list[CodeType] = []  # of the user's functions

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def add(self, *values: object) -> None:
        """Raises `Unknowable`."""
        todo = [iter(values)]
        while todo:  # with no recursion, since objects link to any depth
            try:
                value = next(todo[-1], todo)
            except Unknowable:
                raise
            except Exception as error:  # an object's own code may raise anything
                raise Unknowable(
                    f"a part of it cannot be looked into ({cause_of(error)})"
                ) from error
            if value is todo:
                todo.pop()
                self._hash.update(b")")
            elif value is None or type(value) in (bool, int, float, complex, str, bytes):
                # The same repository gives the same hash in any place.
                value = value.replace(str(self._root), "") if isinstance(value, str) else value
                self._hash.update(f"{value!a},".encode())
            elif id(value) in self._seen and type(value) is not tuple:
                self._hash.update(f"#{self._seen[id(value)][0]},".encode())
            else:
                if type(value) is not tuple:  # Python shares equal ones, or not, as it pleases
                    self._seen[id(value)] = len(self._seen), value
                self._hash.update(f"{type(value).__name__}(".encode())
                todo.append(self._parts_of(value))

    def add_code(self, code: CodeType, space: Mapping[str, object]) -> None:
        self.add(tuple(self._code_parts(code, space)))

    def _parts_of(self, value: Any) -> Iterator[object]:
        kind = type(value)
        if (other := self._stand_in(value)) is not None:
            yield other
        elif kind in (tuple, list):
            yield from value
        elif kind in (dict, MappingProxyType):
            yield from list(value.items())
        elif kind in (set, frozenset):
            yield from sorted(map(self._digest_of, value))
        elif isinstance(value, ModuleType):
            yield value.__name__
            yield _own_names(value) if _is_users(value) else package_hash(value.__name__)
            yield _compiled_hash(value)
        elif isinstance(value, type):
            is_users = _is_users(sys.modules.get(value.__module__))
            yield value.__qualname__, value.__bases__
            yield _own_names(value) if is_users else package_hash(value.__module__)
            yield _compiled_hash(sys.modules.get(value.__module__))
        elif kind is FunctionType:
            yield from self._function_parts(value)
        elif kind is CodeType:
            yield from (getattr(value, f"co_{name}") for name in _OF_CODE)
        elif kind is MethodType:
            yield value.__func__, value.__self__
        elif kind is BuiltinFunctionType:
            yield value.__qualname__, value.__self__
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, property):
            yield value.fget, value.fset
        elif isinstance(value, PurePath):
            yield str(value)
        elif isinstance(value, weakref.ref):
            yield value()
        elif not isinstance(value, _STATELESS):
            yield kind, getattr(value, "__dict__", None)  # a `__getstate__` may leave a part out
            yield from _state_of(value)

    def _digest_of(self, member: object) -> str:
        own = Fingerprint(self._root, self._stand_in)
        own.add(member)
        return own.digest

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        code = function.__code__
        if is_installed(code.co_filename):
            yield code.co_qualname, package_hash(function.__globals__.get("__name__", ""))
        else:
            yield from self._code_parts(code, function.__globals__)
            yield vars(function)
        yield function.__defaults__, function.__kwdefaults__
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is still empty
                yield cell.cell_contents

    def _code_parts(self, code: CodeType, space: Mapping[str, object]) -> Iterator[object]:
        self.codes.append(code)
        yield code
        for inner in nested_in(code):
            steps = [each for each in dis.get_instructions(inner) if each.opname != "EXTENDED_ARG"]
            for i, step in enumerate(steps):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in space:
                    yield step.argval, space[step.argval]
                elif step.opname == "IMPORT_NAME":
                    yield _imported(step.argval, space, steps[i - 1].argval, steps[i - 2].argval)


def nested_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from nested_in(inner)


@cache
def package_hash(module: str) -> str | None:
    """A package may be installed again, with other code and the same version."""
    top = module.partition(".")[0]
    return None if top in _BY_VERSION else source_hash(top)


@cache
def source_hash(package: str) -> str | None:
    """It imports nothing."""
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return None
    if spec is None or not spec.submodule_search_locations:
        return file_hash(Path(spec.origin)) if spec and spec.has_location and spec.origin else None
    return value_hash(
        [
            (file.relative_to(folder).as_posix(), file_hash(file))
            for folder in spec.submodule_search_locations
            for file in sorted(Path(folder).rglob("*"))
            if file.suffix in (".py", *_COMPILED) and file.is_file()
        ]
    )


def _is_users(module: ModuleType | None) -> bool:
    if module is None:  # a class that was made by `exec`, say
        return True
    space = vars(module)
    place = space.get("__file__") or next(iter(space.get("__path__") or ()), None)
    return not is_installed(place) if place else module.__name__ == "__main__"


def _compiled_hash(module: ModuleType | None) -> str | None:
    """A user's extension has no bytecode to show an edit."""
    file = vars(module).get("__file__") or "" if module else ""
    return file_hash(Path(file)) if file.endswith(_COMPILED) and _is_users(module) else None


def _own_names(holder: object) -> tuple[tuple[str, object], ...]:
    return tuple(each for each in vars(holder).items() if each[0] not in _NOTES)


def _state_of(value: Any) -> Iterable[object]:
    """What a copy of it would be made from."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception as error:
        raise Unknowable(f"it holds a {type(value).__name__}, which has no plain state") from error
    if isinstance(reduced, str):
        return [reduced]
    return [*reduced[:3], *(tuple(items or ()) for items in reduced[3:5])]


def _imported(name: str, space: Mapping[str, object], names: Any, level: int) -> object:
    """What an import inside a function gives, whether or not that line has run."""
    if not level:
        spec = None
        with suppress(ImportError, ValueError):
            spec = find_spec(name.partition(".")[0])
        if spec is None or (spec.origin and is_installed(spec.origin)):
            return spec and package_hash(name)
    return __import__(name, space, None, names or (), level)
