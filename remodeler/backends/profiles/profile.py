"""A profile holds the settings for a serving tool, and notes for its user."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import beyond_spans


class Profile(NamedTuple):
    text: str
    notes: list[str]


def unenforced(contract: Contract, tool: str) -> list[str]:
    """For a tool that knows only each axis's least and greatest size."""
    return [f"{tool} will not check that {asked}" for asked in beyond_spans(contract)]
