"""Reads `NAME@REVISION`, and finds the commit that it stands for. It imports no torch."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

_COMMIT = re.compile(r"[0-9a-f]{40}")
MARKS = ("config.json", "modules.json", "adapter_config.json")  # a checkpoint has one of these


def split_revision(text: str) -> tuple[str, str | None]:
    """A folder has no revision, whatever its name holds."""
    name, at, revision = text.partition("@")
    return (name, revision) if at and not os.path.isdir(text) else (text, None)  # noqa: PTH112


def commit_of(name: str, revision: str | None) -> str | None:
    """As the hub says, or with no network, as its cache does. None where neither knows one."""
    if os.path.isdir(name):  # noqa: PTH112
        return None
    if revision and _COMMIT.fullmatch(revision):
        return revision
    from huggingface_hub import hf_hub_download

    for mark in MARKS:
        with suppress(Exception):  # loading it says what is wrong
            snapshot = Path(hf_hub_download(name, mark, revision=revision)).parent.name
            return snapshot if _COMMIT.fullmatch(snapshot) else None
    return None
