"""Completes keys, tensors and symbols."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from lsprotocol import types as lsp

from remodeler.lsp.analysis import Analysis
from remodeler.lsp.cursor import Cursor, cursor_at
from remodeler.lsp.positions import Positions
from remodeler.lsp.schema_parts import allows, description, parts_at
from remodeler.model.forms import Schema
from remodeler.schema.tree import Entries

_PLAIN = re.compile(r"[\w/][\w./-]*(?: -> \w+)?")
_FORMAT = re.compile(r"""\bto["']?:\s*["']?(\w+)""")


def completions(analysis: Analysis, at: Positions, offset: int) -> list[lsp.CompletionItem]:
    cursor = cursor_at(analysis.text, offset)
    if cursor is None:
        return []
    schema, path = analysis.lock.schema, cursor.path
    # Without the cursor's line, the rest often parses, and tells what has been written.
    line_start = at.starts[at.position(offset).line]
    rest = Analysis(at.text[:line_start] + at.text[at.line_end(offset) :], analysis.path)
    in_line = _FORMAT.search(at.text, line_start, at.line_end(offset))
    to = in_line[1] if in_line else rest.format_at(path)
    parts = parts_at(schema, path, to)
    written = rest.document.root
    for step in path:
        written = written.child(step) or Entries()
    taken = written if isinstance(written, Entries) else {}

    offers: dict[str, tuple[str, str | None]] = {}  # by label: what surrounds it, and its text
    if allows(parts, "object"):
        keys = _with_aliases(rest, cursor, (k for p in parts for k in p.get("properties", ())))
        has_colon = analysis.text.startswith(":", cursor.end)
        form = "%s" if has_colon or cursor.quote else "{%s: }" if cursor.follows_key else "%s: "
        for key in (key for key in keys if key not in taken and key != "$schema"):
            offers[key] = form, description(parts_at(schema, (*path, key), to))
    if allows(parts, "array") and not offers and not cursor.quote:
        items = _with_aliases(rest, cursor, _values(parts_at(schema, (*path, 0), to)))
        offers |= dict.fromkeys(items, ("[%s]" if cursor.follows_key else "- %s", None))
    elif cursor.follows_key or (path and isinstance(path[-1], int)):
        offers |= dict.fromkeys(_with_aliases(rest, cursor, _values(parts)), ("%s", None))

    is_json = analysis.path.suffix.lower() == ".json"
    place = at.range(cursor.start, cursor.end)
    return [
        lsp.CompletionItem(
            label=label,
            kind=lsp.CompletionItemKind.Property if text else lsp.CompletionItemKind.Value,
            documentation=text,
            sort_text=f"{i:06}",
            text_edit=lsp.TextEdit(place, form % _spelt(label, cursor.quote, is_json)),
        )
        for i, (label, (form, text)) in enumerate(offers.items())
    ]


def _values(parts: list[Schema]) -> list[str]:
    listed = (value for part in parts for value in part.get("enum") or part.get("examples", ()))
    return [value for value in listed if isinstance(value, str)]


def _with_aliases(analysis: Analysis, cursor: Cursor, words: Iterable[str]) -> list[str]:
    """A symbol goes by the name that `renamed_symbols` gives it too."""
    scopes = [resolved.scope for resolved in analysis.boundaries(cursor.path).values()]
    listed = list(words)
    return list(dict.fromkeys([*listed, *(s.alias(word) for s in scopes for word in listed)]))


def _spelt(word: str, open_quote: str, is_json: bool) -> str:
    if open_quote == "'":
        return word.replace("'", "''")
    text = json.dumps(word, ensure_ascii=False)
    return text[1:-1] if open_quote else word if _PLAIN.fullmatch(word) and not is_json else text
