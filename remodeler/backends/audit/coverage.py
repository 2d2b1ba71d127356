"""Reads which forms of call were found right in advance, and with which versions of the tools."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

COVERED = Path(__file__).with_name("covered.json")  # `make audit` writes it


def installed(tools: Iterable[str]) -> dict[str, str]:
    """A build's own suffix, as in `2.13.0+cpu`, changes no lowering."""
    return {tool: version(tool).partition("+")[0] for tool in tools}


@cache
def covered_forms(target: str, route: str) -> frozenset[str]:
    table = json.loads(COVERED.read_text("utf-8"))
    own = table["audits"].get(f"{target} by {route}")
    if own is None or installed(own["versions"]) != own["versions"]:
        return frozenset()
    return frozenset(table["forms"]).difference(own["except"])
