"""Writes a registry as YAML or JSON text."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from remodeler.dims import Expr
from remodeler.model.registry import Registry
from remodeler.schema.atomic import write_text

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_.*]*")
_RETYPED = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_LONGEST_SIMPLE_KEY = 1000  # YAML wants a longer key announced with `?`


def save_config(path: str | os.PathLike[str], registry: Registry) -> None:
    """Write the registry, as JSON where the name ends in `.json` and otherwise as YAML."""
    write_text(Path(path), registry_text(registry, as_json=is_json(Path(path))))


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def registry_text(registry: Registry, *, as_json: bool = False) -> str:
    data = registry.to_dict()
    if as_json:
        return json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    return "".join(f"{line}\n" for line in block_lines(data)) or "{}\n"


def block_lines(data: dict[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in data.items():
        head = key_line(key, indent)
        if isinstance(value, dict) and value:
            yield head
            yield from block_lines(value, indent + "  ")
        else:
            yield f"{head} {flow_text(value)}"


def key_line(key: str, indent: str) -> str:
    text = flow_text(key)
    return f"{indent}? {text}\n{indent}:" if len(text) > _LONGEST_SIMPLE_KEY else f"{indent}{text}:"


def flow_text(value: Any) -> str:
    """YAML for a value, on one line. Text is quoted wherever any YAML reader would retype it."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{flow_text(k)}: {flow_text(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow_text, value))}]"
    if not isinstance(value, str | Expr):
        return json.dumps(value)
    text = str(value)
    if _PLAIN.fullmatch(text) and text.lower() not in _RETYPED:
        return text
    return f'"{"".join(map(_escaped, text))}"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def under_variant(name: str, lines: Sequence[str], *, is_first: bool) -> list[str]:
    """A subnet's lines, moved to where they belong if `name` is `subnet.variant`."""
    variant = name.partition(".")[2]
    if not variant:
        return list(lines)
    heads = [lines[0], "  variants:"] if is_first else []
    return [*heads, key_line(variant, "    "), *(f"    {line}" for line in lines[1:])]
