"""Parses JSON to a tree. YAML's parser would misread some, and Python's keeps no positions."""

from __future__ import annotations

import json
import re

from remodeler.model.spelling import quoted
from remodeler.schema.tree import (
    MERGE_CONFLICT,
    Entries,
    Items,
    Text,
    TreeBuilder,
    Unreadable,
    unquoted,
)
from remodeler.schema.unseen import UNSEEN, unseen_character

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{},:]++|[\[\]{}"]', re.DOTALL)


def read_json(text: str) -> TreeBuilder:
    # The walk comes first, since it holds the limits; the standard parser then judges the syntax.
    builder = TreeBuilder()
    try:
        _walk(text, builder)
    except Unreadable as refusal:
        if refusal.fault.diagnostic.code != "syntax":
            raise
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as problem:
        if re.match(UNSEEN, text[problem.pos :]):
            raise unseen_character(text, problem.pos) from None
        raise Unreadable("syntax", problem.pos, _cause(text, problem)) from None
    except RecursionError:
        raise Unreadable("syntax", 0, "this is not valid JSON") from None
    return builder


def _walk(text: str, builder: TreeBuilder) -> None:
    for token in _TOKEN.finditer(text):
        word, (start, end) = token[0], token.span()
        if word in ("{", "["):
            builder.begin((Entries() if word == "{" else Items()).at(start, end))
        elif word in ("}", "]"):
            if not builder.open:
                return
            builder.end(end)
        elif word[0] != '"':
            builder.add(unquoted(word).at(start, end))
        else:
            try:
                builder.add(Text(json.loads(word) if "\\" in word else word[1:-1]).at(start, end))
            except json.JSONDecodeError:
                return
            if word == '"':
                return


def _cause(text: str, problem: json.JSONDecodeError) -> str:
    before, rest = text[: problem.pos].rstrip(), text[problem.pos :].strip()
    if re.search(r"(?m)^<{7} ", text):
        return MERGE_CONFLICT
    if not rest or problem.msg.startswith("Unterminated"):
        return "the JSON is cut short" if before else "the file is empty"
    if rest.startswith("```"):
        return "this is a Markdown fence: delete the line"
    if rest.startswith(("//", "/*", "#")):
        return "JSON allows no comments"
    if "trailing comma" in problem.msg or (before.endswith(",") and rest[0] in "]}"):
        return "JSON allows no comma before a closing bracket"
    return f"this is not valid JSON at {quoted(rest[:12])}: {problem.msg.lower()}"
