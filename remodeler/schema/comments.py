"""`# remodeler: ignore[CODE]`: the comments that accept a warning where it stands."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from remodeler.schema.source import Source
from remodeler.schema.tree import Entries, Items, Located

_COMMENT = re.compile(r"(?<![^\s])#[ \t]*remodeler:[ \t]*ignore\b(?:[ \t]*\[([^\]\[\r\n#]*)\])?")
_NO_CONTENT = re.compile(r"(?:\s|#[^\r\n]*)*+")


class Acceptance(NamedTuple):
    code: str  # empty where the comment names none
    line: int  # the one that it speaks of
    at: Located


def acceptances(source: Source, root: Located) -> Iterator[Acceptance]:
    """A comment speaks of its own line, or of the next with content if it stands alone."""
    text = source.text or ""
    comments = list(_COMMENT.finditer(text))
    if not comments:
        return
    content = bytearray(len(text))
    for node in _scalars(root):
        content[node.start : node.end] = b"\1" * (node.end - node.start)
    lines, following = re.split(r"\r\n?|\n", text), 0
    stands_alone = [line.lstrip().startswith("#") for line in lines]
    for comment in (each for each in comments if not content[each.start()]):
        line = source.line_of(comment.start())
        if stands_alone[line - 1]:
            if following <= comment.start():
                following = _NO_CONTENT.match(text, comment.start()).end()  # type: ignore[union-attr]
            line = source.line_of(following)
        words = list(re.compile(r"[^,\s]+").finditer(text, *comment.span(1))) if comment[1] else []
        for word in words:
            yield Acceptance(word[0], line, Located().at(*word.span()))
        if not words:
            yield Acceptance("", line, Located().at(*comment.span()))


def _scalars(node: Located) -> Iterator[Located]:
    if node.key is not None:
        yield node.key
    if isinstance(node, Entries | Items):
        for child in node.values() if isinstance(node, Entries) else node:
            yield from _scalars(child)
    else:
        yield node
