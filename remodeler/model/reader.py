"""Validates only the keys that a file uses, so that a larger language costs no more time.

pydantic builds the validator of every field of every model that a type can reach. A `Reader` has it
leave out each optional field that the first file does not name, with all the models below it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Generic, NoReturn, TypeVar

from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")

_used_keys: ContextVar[frozenset[object] | None] = ContextVar("used_keys", default=None)


class _NotBuiltError(Exception):
    """A value has reached a field that was left out."""


def _refuse(value: object) -> NoReturn:
    raise _NotBuiltError


class BuiltIfUsed:
    """Marks a field. It must be the last of its marks, since pydantic asks that one first."""

    def __get_pydantic_core_schema__(self, source: Any, inner: GetCoreSchemaHandler) -> CoreSchema:
        used = _used_keys.get()
        if used is None or inner.field_name in used:
            return inner(source)
        return core_schema.no_info_plain_validator_function(_refuse)


class Reader(Generic[T]):
    """It validates as pydantic does. A later file with other keys has the whole validator built."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._adapter: TypeAdapter[T] | None = None

    def read(self, data: object) -> T:
        if self._adapter is None:
            token = _used_keys.set(frozenset(_keys_in(data)))
            try:
                self._adapter = TypeAdapter(self._kind)
                self._adapter.rebuild()  # a model's own would be deferred
            finally:
                _used_keys.reset(token)
        with suppress(_NotBuiltError):
            return self._adapter.validate_python(data)
        self._adapter = TypeAdapter(self._kind)
        return self._adapter.validate_python(data)


def _keys_in(data: object) -> Iterator[object]:
    todo = [data]
    while todo:
        if isinstance(value := todo.pop(), dict):
            yield from value
            todo += value.values()
        elif isinstance(value, list):
            todo += value
