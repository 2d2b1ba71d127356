"""Reads a FlatBuffers file with no library, so that `inspect` and `diff` need no extra."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from remodeler.model.errors import RemodelerError


class Table(NamedTuple):
    """A field is asked for by its position in the schema, where a union takes two."""

    file: mmap.mmap
    start: int

    def has(self, field: int) -> bool:
        return bool(self._place(field))

    def number(self, field: int, code: str) -> int:
        place = self._place(field)
        return self._read(code, place) if place else 0

    def numbers(self, field: int, code: str = "i") -> list[int]:
        start, count = self._vector(field)
        return list(struct.unpack_from(f"<{count}{code}", self.file, start))

    def data(self, field: int) -> bytes:
        start, count = self._vector(field)
        return bytes(struct.unpack_from(f"{count}s", self.file, start)[0])

    def text(self, field: int) -> str:
        return self.data(field).decode(errors="replace")

    def table(self, field: int) -> Table:
        if not (place := self._place(field)):
            raise IndexError(field)
        return self._table_from(place)

    def tables(self, field: int) -> list[Table]:
        start, count = self._vector(field)
        return [self._table_from(start + 4 * i) for i in range(count)]

    def _read(self, code: str, place: int) -> int:
        if place < 0:
            raise IndexError(place)
        return int(struct.unpack_from(f"<{code}", self.file, place)[0])

    def _table_from(self, place: int) -> Table:
        return Table(self.file, place + self._read("I", place))

    def _place(self, field: int) -> int:
        """It is 0 for a field that is left out."""
        layout, entry = self.start - self._read("i", self.start), 4 + 2 * field
        offset = self._read("H", layout + entry) if entry < self._read("H", layout) else 0
        return offset and self.start + offset

    def _vector(self, field: int) -> tuple[int, int]:
        if not (place := self._place(field)):
            return 0, 0
        place += self._read("I", place)
        return place + 4, self._read("I", place)


@contextmanager
def root_of(path: Path, identifier: bytes, title: str) -> Iterator[Table]:
    """Whatever a damaged file raises while it is read in here becomes one plain error."""
    try:
        with path.open("rb") as stream:
            head = stream.read(8)
            if not head[4:].startswith(identifier):
                raise RemodelerError(f"{path} is no {title} file")
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as file:
                yield Table(file, int.from_bytes(head[:4], "little"))
    except OSError as error:
        raise RemodelerError(f"cannot read {path}: {error.strerror}") from None
    except (struct.error, IndexError):
        raise RemodelerError(f"{path} is not a whole {title} file") from None
