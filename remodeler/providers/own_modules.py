"""Keeps the Python files of one registry's model apart from those of the next."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches, machinery
from pathlib import Path
from types import CodeType

_PACKAGE = Path(__file__).parents[1]


@cache
def _libraries() -> tuple[str, ...]:
    own = (sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib"))
    folders = {*own, *site.getsitepackages(), site.getusersitepackages(), str(_PACKAGE)}
    return tuple(f"{each}{os.sep}" for f in folders for each in (f, os.path.realpath(f)))


def is_installed(path: str) -> bool:
    """Whether it is Python's, ours or an installed package's, and so not the user's own."""
    return f"{path}{os.sep}".startswith((*_libraries(), "<frozen "))


class _SourceOnly(machinery.SourceFileLoader):
    """A cached file can outlive an edit made within the same second, and `--check` writes none."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


@contextmanager
def own_modules(folder: Path) -> Iterator[None]:
    """What is imported from this folder, or from one that joins `sys.path`, is forgotten after.

    Two models may each have a `layers.py`, and a file may be edited between two builds.
    """
    path, known = list(sys.path), set(sys.modules)

    def is_own(place: str) -> bool:
        roots = [str(folder), *(each for each in sys.path if each not in path)]
        real = Path(place).resolve()
        is_below = any(real.is_relative_to(Path(root).resolve()) for root in roots)
        return is_below and not is_installed(str(real))

    def finder(place: str) -> machinery.FileFinder:
        if not (Path(place).is_dir() and is_own(place)):
            raise ImportError(place)
        compiled = machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES
        return machinery.FileFinder(place, compiled, (_SourceOnly, machinery.SOURCE_SUFFIXES))

    def forget_finders() -> None:
        invalidate_caches()
        for place in list(filter(is_own, sys.path_importer_cache)):
            del sys.path_importer_cache[place]

    forget_finders()
    sys.path_hooks.insert(0, finder)
    try:
        yield
    finally:
        sys.path_hooks.remove(finder)
        new = (name for name in list(sys.modules) if name not in known)
        places = {name: _place_of(sys.modules[name]) for name in new}
        for name, place in places.items():
            if place and not is_installed(place) and is_own(place):
                del sys.modules[name]
        forget_finders()
        sys.path[:] = path


def _place_of(module: object) -> str | None:
    """A lazy module would import on any other question."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if not isinstance(spec, machinery.ModuleSpec):
        return None
    if spec.has_location:
        return spec.origin
    return next(iter(spec.submodule_search_locations or ()), None)
