"""The hashes by which files and plain values are known again."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path


def file_hash(path: Path) -> str:
    """A folder's is that of `sha256sum`'s listing of its files, sorted by name."""
    if not path.is_dir():
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    files = (each for each in path.rglob("*") if each.is_file() and each.name != ".DS_Store")
    names = sorted(each.relative_to(path).as_posix() for each in files)
    listed = "".join(f"{file_hash(path / name)}  {name}\n" for name in names)
    return hashlib.sha256(listed.encode(errors="surrogateescape")).hexdigest()


def value_hash(value: object) -> str:
    """For what JSON can hold. The order of a mapping's keys counts."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
