"""Diagnostics as SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from remodeler.model.diagnostic import Diagnostic
from remodeler.validators.codes import catalogue

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def as_sarif(diagnostics: Iterable[Diagnostic]) -> str:
    results, codes = list(map(_result, diagnostics)), catalogue()
    rules = [
        {
            "id": code,
            "fullDescription": _message(codes[code].text),
            "help": _message(codes[code].text),
            "defaultConfiguration": {"level": codes[code].severity},
        }
        for code in sorted({result["ruleId"] for result in results} & codes.keys())
    ]
    driver = {"name": "shape-remodeler", "version": version("shape-remodeler"), "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(found: Diagnostic) -> dict[str, Any]:
    text = f"{found.message}\nhelp: {found.help}" if found.help else found.message
    result = {"ruleId": found.code, "level": found.severity, "message": _message(text)}
    if found.file is None:
        return result
    place: dict[str, Any] = {"artifactLocation": {"uri": _uri(Path(found.file))}}
    if found.line and found.column:
        width = found.excerpt.end - found.excerpt.start if found.excerpt else 1
        columns = {"startColumn": found.column, "endColumn": found.column + width}
        place["region"] = {"startLine": found.line, **columns}
    return {**result, "locations": [{"physicalLocation": place}]}


def _message(text: str) -> dict[str, str]:
    """A single brace would begin a placeholder."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _uri(path: Path) -> str:
    """Relative to the current folder, which a scanner takes for the top of the repository."""
    absolute = Path(os.path.normpath(path.absolute()))
    if not absolute.is_relative_to(Path.cwd()):
        return absolute.as_uri()
    return quote(os.fsencode(absolute.relative_to(Path.cwd()).as_posix()))
