"""Reads the tables of a FlatBuffer, several times as fast as flatc's Python accessors do."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from remodeler.ir.file.ir_generated import TABLES

_CODES = {
    "Bool": "?",
    "Uint8": "B",
    "Uint32": "I",
    "UOffsetTRelative": "I",
    "Int64": "q",
    "Float64": "d",
}
_u16, _u32, _i32 = (struct.Struct(f"<{code}").unpack_from for code in "HIi")


class _Slot(NamedTuple):
    number: int
    unpack: Any
    default: Any


_SLOTS = {
    table: {
        field: _Slot(number, struct.Struct(f"<{_CODES[kind]}").unpack_from, default)
        for field, (number, kind, default) in fields.items()
    }
    for table, fields in TABLES.items()
}


class Reader:
    """Gives tables. One that reaches outside the buffer raises `struct.error` or `ValueError`."""

    def __init__(self, buffer: bytes | memoryview) -> None:
        self.buffer = buffer
        self._layouts: dict[tuple[str, int], dict[str, int]] = {}  # most tables share a vtable

    def root(self, kind: str) -> Table:
        return self.table(kind, 0)

    def table(self, kind: str, reference: int) -> Table:
        start = reference + _u32(self.buffer, reference)[0]
        vtable = start - _i32(self.buffer, start)[0]
        layout = self._layouts.get((kind, vtable))
        if layout is None:
            count = _u16(self.buffer, vtable)[0] // 2 - 2
            offsets = struct.unpack_from(f"<{count}H", self.buffer, vtable + 4)
            layout = self._layouts[kind, vtable] = {
                field: offsets[slot.number] if slot.number < count else 0
                for field, slot in _SLOTS[kind].items()
            }
        return Table(self, kind, start, layout)

    def text(self, reference: int) -> str:
        start = reference + _u32(self.buffer, reference)[0] + 4
        return str(self.buffer[start : start + _u32(self.buffer, start - 4)[0]], "utf-8")


class Table:
    """Fields go by flatc's names. One that is left out is its default, or empty."""

    __slots__ = ("_kind", "_layout", "_reader", "_start")

    def __init__(self, reader: Reader, kind: str, start: int, layout: dict[str, int]) -> None:
        self._reader, self._kind, self._start, self._layout = reader, kind, start, layout

    def scalar(self, field: str) -> Any:
        slot, offset = _SLOTS[self._kind][field], self._layout[field]
        if not offset:
            return slot.default
        return slot.unpack(self._reader.buffer, self._start + offset)[0]

    def text(self, field: str) -> str:
        offset = self._layout[field]
        return self._reader.text(self._start + offset) if offset else ""

    def table(self, field: str, kind: str) -> Table | None:
        offset = self._layout[field]
        return self._reader.table(kind, self._start + offset) if offset else None

    def numbers(self, field: str, code: str) -> tuple[Any, ...]:
        start, count = self._vector(field)
        return struct.unpack_from(f"<{count}{code}", self._reader.buffer, start)

    def texts(self, field: str) -> list[str]:
        start, count = self._vector(field)
        return [self._reader.text(start + 4 * index) for index in range(count)]

    def tables(self, field: str, kind: str) -> list[Table]:
        start, count = self._vector(field)
        return [self._reader.table(kind, start + 4 * index) for index in range(count)]

    def _vector(self, field: str) -> tuple[int, int]:
        if not (offset := self._layout[field]):
            return 0, 0
        buffer, reference = self._reader.buffer, self._start + offset
        start = reference + _u32(buffer, reference)[0]
        return start + 4, _u32(buffer, start)[0]
