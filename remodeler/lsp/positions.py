"""Between offsets into a text and an editor's positions, which count code units."""

from __future__ import annotations

import re
from bisect import bisect_right

from lsprotocol.types import Position, Range

_UNIT_BYTES = {"utf-8": 1, "utf-16": 2, "utf-32": 4}


class Positions:
    """Not pygls's codec, whose lines also end at U+2028 and others where an editor's do not."""

    def __init__(self, text: str, encoding: str) -> None:
        self.text, self.unit = text, _UNIT_BYTES[encoding]
        self.codec = encoding if self.unit == 1 else f"{encoding}-le"
        self.starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text))]

    def position(self, offset: int) -> Position:
        line = bisect_right(self.starts, offset) - 1
        before = self.text[self.starts[line] : offset]
        return Position(line, len(before.encode(self.codec, "replace")) // self.unit)

    def offset(self, position: Position) -> int:
        if position.line >= len(self.starts):
            return len(self.text)
        start = self.starts[position.line]
        units = self.text[start : self.line_end(start)].encode(self.codec, "replace")
        return start + len(units[: position.character * self.unit].decode(self.codec, "ignore"))

    def line_end(self, offset: int) -> int:
        found = re.compile(r"[\r\n]").search(self.text, offset)
        return found.start() if found else len(self.text)

    def range(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(end))
