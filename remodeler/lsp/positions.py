"""Converts between offsets into a text and an editor's positions, which count code units."""

from __future__ import annotations

import re
from bisect import bisect_right

from lsprotocol.types import Position, Range

_UNIT_BYTES = {"utf-8": 1, "utf-16": 2, "utf-32": 4}


class Positions:
    """Not pygls's codec, whose lines also end at U+2028 and others where an editor's do not."""

    def __init__(self, text: str, encoding: str) -> None:
        """A byte order mark is no part of `self.text`, but an editor that sends one counts it."""
        self.text, self.unit = text.removeprefix("\ufeff"), _UNIT_BYTES[encoding]
        self.codec = encoding if self.unit == 1 else f"{encoding}-le"
        self.mark = len("\ufeff".encode(self.codec)) // self.unit if text != self.text else 0
        self.starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", self.text))]

    def position(self, offset: int) -> Position:
        line = bisect_right(self.starts, offset) - 1
        before = self.text[self.starts[line] : offset]
        column = len(before.encode(self.codec, "replace")) // self.unit
        return Position(line, column if line else column + self.mark)

    def offset(self, position: Position) -> int:
        if position.line >= len(self.starts):
            return len(self.text)
        start = self.starts[position.line]
        units = self.text[start : self.line_end(start)].encode(self.codec, "replace")
        column = position.character if position.line else max(position.character - self.mark, 0)
        return start + len(units[: column * self.unit].decode(self.codec, "ignore"))

    def line_end(self, offset: int) -> int:
        found = re.compile(r"[\r\n]").search(self.text, offset)
        return found.start() if found else len(self.text)

    def range(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(end))
