"""Prints diagnostics for people, programs and GitHub, as plain strings: no name is markup."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from unicodedata import combining, east_asian_width

import click

from remodeler.checking.check import COULD_NOT_RUN
from remodeler.model.diagnostic import Diagnostic
from remodeler.model.spelling import printable

_COLOURS = {"error": "red", "warning": "yellow"}


def exit_status(diagnostics: Sequence[Diagnostic], *, strict: bool = False) -> int:
    if any(found.code in COULD_NOT_RUN for found in diagnostics):
        return 2
    return int(any(strict or found.is_error for found in diagnostics))


def logged_warnings() -> list[str]:
    """Those that this command has shown while a model was at work. They have no place in a file."""
    found: list[str] = click.get_current_context().meta.setdefault(__name__, [])
    return found


def as_text(diagnostics: Iterable[Diagnostic]) -> str:
    return "".join(f"{_block(found)}\n\n" for found in diagnostics)


def _block(found: Diagnostic) -> str:
    colour = _COLOURS[found.severity]
    gutter = " " * len(str(found.line or 0))
    head = click.style(f"{found.severity}[{found.code}]", fg=colour, bold=True)
    lines = [f"{head}: {found.message}"]
    if found.place:
        lines.append(f"{gutter}--> {found.place}")
    if found.excerpt:
        text, start, end = found.excerpt
        before, span, after = (
            printable(part.replace("\t", "    "))
            for part in (text[:start], text[start:end], text[end:])
        )
        marks = click.style("^" * max(_width(span), 1), fg=colour, bold=True)
        lines += [
            f"{gutter} |",
            f"{found.line} | {before}{span}{after}".rstrip(),
            f"{gutter} | {' ' * _width(before)}{marks}",
        ]
    if found.help:
        lines.append(f"{gutter} = help: {found.help}")
    return "\n".join(lines)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def as_json(diagnostics: Iterable[Diagnostic]) -> str:
    keys = ("file", "line", "column", "severity", "code", "message", "help")
    rows = [json.dumps({key: getattr(found, key) for key in keys}) for found in diagnostics]
    listed = "\n  " + ",\n  ".join(rows) + "\n" if rows else ""
    return f'{{"diagnostics": [{listed}]}}\n'


def as_github(diagnostics: Iterable[Diagnostic]) -> str:
    return "".join(
        workflow_command(
            found.severity,
            f"{found.message}\nhelp: {found.help}" if found.help else found.message,
            file=found.file,
            line=found.line,
            col=found.column,
            title=found.code,
        )
        for found in diagnostics
    )


def workflow_command(kind: str, message: str, file: str | Path | None, **properties: object) -> str:
    if file:  # the runner resolves only an absolute path, whichever folder the step ran in
        properties = {"file": os.path.abspath(file), **properties}  # noqa: PTH100
    given = {key: _escaped(str(value), "%\r\n:,") for key, value in properties.items() if value}
    listed = ",".join(f"{key}={value}" for key, value in given.items())
    text = _escaped(message, "%\r\n")
    # The older form of a command counts anywhere in a line, and has no escape.
    return f"::{kind} {listed}::{text}\n".replace("##[", "## [")


def _escaped(text: str, special: str) -> str:
    for character in special:
        text = text.replace(character, f"%{ord(character):02X}")
    return text
