"""Decodes a file's text, and finds the line and column of an offset in it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from remodeler.model.diagnostic import Diagnostic, Excerpt
from remodeler.model.errors import RegistryError
from remodeler.schema.tree import MAX_BYTES, Fault

_BLOCK = 1024  # lines are counted by blocks, since a list of them could outweigh the text
_WINDOW = 100  # of a longer line, only this much on each side of a finding is shown


@dataclass(frozen=True)
class Source:
    """`text` is None for a registry that was given as Python values."""

    text: str | None
    file: str | None = None
    content: bytes = b""  # the bytes that the text was read from

    @classmethod
    def read(cls, path: Path) -> Source:
        try:
            with path.open("rb") as stream:
                content = stream.read(MAX_BYTES + 1)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise _refusal(str(path), "unreadable-file", f"cannot read it: {cause}") from None
        return cls.decode(content, str(path))

    @classmethod
    def decode(cls, content: bytes, file: str | None = None) -> Source:
        if len(content) > MAX_BYTES:
            message = f"the file is past the limit of {MAX_BYTES >> 20} MiB"
            raise _refusal(file, "limit-exceeded", message)
        encoding, help = json.detect_encoding(content), "save it as UTF-8"
        if encoding.endswith(("-le", "-be")):
            message = "the file is binary, or UTF-16 with no byte order mark"
            raise _refusal(file, "encoding", message, help)
        try:
            return cls(content.decode(encoding), file, content)
        except UnicodeDecodeError as error:
            message = f"the byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()}"
            line = error.object.count(b"\n", 0, error.start) + 1
            raise _refusal(file, "encoding", message, help, line) from None

    def encode(self, text: str) -> bytes:
        """Other text, saved the way this one was."""
        encoding = json.detect_encoding(self.content)
        if self.content.startswith("".encode(encoding)):
            return text.encode(encoding)
        return f"\ufeff{text}".encode(f"{encoding}-be")  # Python's own mark is little-endian

    @cached_property
    def _lines(self) -> str:
        """The text with every line ended by a line feed, and every offset as it was."""
        return (self.text or "").replace("\r\n", " \n").replace("\r", "\n")

    @cached_property
    def _lines_before_block(self) -> list[int]:
        starts = range(0, len(self._lines), _BLOCK)
        return [0, *accumulate(self._lines.count("\n", at, at + _BLOCK) for at in starts)]

    def line_of(self, offset: int) -> int:
        block = min(offset, len(self._lines)) // _BLOCK
        return 1 + self._lines_before_block[block] + self._lines.count("\n", block * _BLOCK, offset)

    def place(self, fault: Fault) -> Diagnostic:
        """The diagnostic with its file, position and excerpt."""
        if self.text is None:
            return fault.diagnostic.model_copy(update={"file": self.file})
        start = min(fault.at.start, len(self.text))
        line = self.line_of(start)
        line_start = self._lines.rfind("\n", 0, start) + 1
        first = max(line_start, start - _WINDOW)
        shown = self._lines[first : start + _WINDOW].partition("\n")[0]
        end = max(min(fault.at.end - first, len(shown.rstrip())), start - first + 1)
        return fault.diagnostic.model_copy(
            update={
                "file": self.file,
                "line": line,
                "column": start - line_start + 1,
                "excerpt": Excerpt(shown, start - first, end),
            }
        )


def _refusal(
    file: str | None, code: str, message: str, help: str | None = None, line: int = 1
) -> RegistryError:
    found = Diagnostic(file=file, line=line, column=1, code=code, message=message, help=help)
    return RegistryError([found])
