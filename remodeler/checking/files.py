"""Decides which files are registries, and finds the lock and the schema beside each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from remodeler.model.errors import RemodelerError

DEFAULT_REGISTRY = Path("shapes.yaml")
LOCK_SUFFIX = ".lock.json"
SCHEMA_SUFFIX = ".schema.json"

REGISTRY_SUFFIXES = (".yaml", ".yml", ".json")
_PASSED_OVER = ("node_modules", "__pycache__", "site-packages")
_HEAD = 4096  # how much of a file is read, to tell whose it is


class FoundRegistry(str):
    """The path of a registry that nobody named, and that may therefore be another model's."""

    @property
    def advice(self) -> str:
        return f"{self} was taken unasked: if it is for another model, add `--no-config`"


def lock_of(registry: Path) -> Path:
    return registry.with_name(registry.stem + LOCK_SUFFIX)


def schema_of(registry: Path) -> Path:
    return registry.with_name(registry.stem + SCHEMA_SUFFIX)


def is_lock(path: Path) -> bool:
    return path.name.lower().endswith(LOCK_SUFFIX)


def registries_of(lock: Path) -> list[Path]:
    stem = lock.name[: -len(LOCK_SUFFIX)]
    return [
        path for suffix in REGISTRY_SUFFIXES if (path := lock.with_name(stem + suffix)).is_file()
    ]


def is_registry(path: Path) -> bool:
    """Named `shapes` or `*.shapes`, or else with a lock or a schema of ours beside it."""
    if path.suffix.lower() not in REGISTRY_SUFFIXES or path.name.endswith(
        (LOCK_SUFFIX, SCHEMA_SUFFIX)
    ):
        return False
    return (
        path.stem.rpartition(".")[2] == "shapes"
        or _holds(lock_of(path), rb'"subnets"\s*:')
        or _holds(schema_of(path), rb"shape-remodeler")
    )


def _holds(path: Path, pattern: bytes) -> bool:
    try:
        with path.open("rb") as stream:
            return bool(re.search(pattern, stream.read(_HEAD).replace(b"\0", b"")))  # UTF-16 too
    except OSError:
        return False


def registries_at(paths: Sequence[Path], only_registries: bool = False) -> Iterator[Path]:
    """A lock stands for its registry, and a folder for the registries below it."""
    for path in paths:
        if path.is_dir():
            below = list(registries_below(path))
            if not below:
                raise RemodelerError(
                    f"no registry lies below {path.absolute()}: name the file, or write one with "
                    "`remodeler init MODEL`"
                )
            yield from below
        else:
            named = registries_of(path) if is_lock(path) else [path]
            yield from filter(is_registry, named) if only_registries else named or [path]


def registries_below(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if not _is_passed_over(Path(folder, name)))
        yield from filter(is_registry, (Path(folder, name) for name in sorted(names)))


def _is_passed_over(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110  # never raises
    return folder.name.startswith(".") or folder.name in _PASSED_OVER or is_environment
