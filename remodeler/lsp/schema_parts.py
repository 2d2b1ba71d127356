"""Looks up a place in the model's JSON Schema, so that the server knows the same keys."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from remodeler.model.diagnostic import KeyPath
from remodeler.model.forms import Schema


def parts_at(schema: Schema, path: KeyPath, to: object = None) -> list[Schema]:
    """Every subschema that bears on the value there, the model's own first.

    `to` is the format of the target in `$build` that the path leads into.
    """
    parts = list(_spelt_out(schema, schema, to))
    for step in path:
        inner = (each for part in parts for each in _below(part, step) if isinstance(each, dict))
        parts = [each for part in inner for each in _spelt_out(schema, part, to)]
    return parts


def description(parts: list[Schema]) -> str | None:
    return next((part["description"] for part in parts if "description" in part), None)


def allows(parts: list[Schema], kind: str) -> bool:
    return any(kind in part.get("type", ()) for part in parts)


def _below(part: Schema, step: str | int) -> list[object]:
    if isinstance(step, int):
        return [part.get("items")]
    patterns = part.get("patternProperties", {})
    found = [each for pattern, each in patterns.items() if re.search(pattern, step)]
    if step in part.get("properties", ()):
        found.insert(0, part["properties"][step])
    return found or [part.get("additionalProperties")]


def _spelt_out(schema: Schema, part: Schema, to: object) -> Iterator[Schema]:
    yield part
    if part.get("if", {}).get("properties") == {"to": {"const": to}}:
        yield part["then"]
    if "$ref" in part:
        target = schema
        for step in part["$ref"].split("/")[1:]:
            target = target[unquote(step).replace("~1", "/").replace("~0", "~")]
        yield from _spelt_out(schema, target, to)
    for each in (*part.get("allOf", ()), *part.get("anyOf", ())):
        yield from _spelt_out(schema, each, to)
