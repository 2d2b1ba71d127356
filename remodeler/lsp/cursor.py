"""Finds the cursor's place in the registry, even in text that does not parse."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

import yaml

from remodeler.model.diagnostic import KeyPath

_MARK = "\ue000"  # stands for the word that is being typed
_WORD_BEFORE = re.compile(r"""[^\s\[\]{},"']{0,1000}\Z""")
_WORD_AFTER = re.compile(r"""(?:[^\s\[\]{},"':]|:(?=[^\s\[{"']))*""")


class Cursor(NamedTuple):
    path: KeyPath  # the word goes into what is here: as a key of it, or as its value
    start: int
    end: int
    quote: str  # the one that stands open before the word, if any
    follows_key: bool  # on its line


def cursor_at(text: str, offset: int) -> Cursor | None:
    *above, line = re.split(r"\r\n?|\n", text[:offset])
    word = _WORD_BEFORE.search(line[-1000:])[0]  # type: ignore[index]
    if word.endswith(":"):
        return None
    before = line[: len(line) - len(word)]
    quote = before[-1] if before.endswith(("'", '"')) else ""
    before = before.removesuffix(quote)
    # Only the enclosing lines are parsed, so a fault in any other does not matter.
    as_key = "" if before.strip() else ":"
    path = _path_of_mark("\n".join([*_enclosing(above, before + _MARK), before + _MARK + as_key]))
    if path is None:
        return None
    end = _WORD_AFTER.match(text, offset).end()  # type: ignore[union-attr]
    return Cursor(path, offset - len(word), end, quote, before.rstrip().endswith(":"))


def _enclosing(above: list[str], line: str) -> list[str]:
    found, depth = [], _depth(line)
    for each in reversed(above):
        is_content = each.strip() and not each.lstrip().startswith("#")
        if is_content and _depth(each) < depth:
            found.append(each)
            depth = _depth(each)
    return found[::-1]


def _depth(line: str) -> tuple[int, bool]:
    """A list's items may be indented as far as their key."""
    content = line.lstrip()
    return len(line) - len(content), content.startswith("- ")


def _path_of_mark(text: str) -> KeyPath | None:
    # For each open collection, its index or its key, and None while a key is expected.
    steps: list[str | int | None] = []
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text.expandtabs(1), yaml.SafeLoader):
            if isinstance(event, yaml.ScalarEvent) and _MARK in event.value:
                return tuple(s for s in steps if s is not None) if event.value == _MARK else None
            if isinstance(event, yaml.CollectionStartEvent):
                steps.append(None if isinstance(event, yaml.MappingStartEvent) else 0)
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                steps.pop()
            elif not isinstance(event, yaml.NodeEvent):
                continue
            if steps and not isinstance(steps[-1], int):
                steps[-1] = getattr(event, "value", "") if steps[-1] is None else None
    return None
