"""Keeps folders of plain files between builds, within a bound. A damaged one is not found."""

from __future__ import annotations

import logging
import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.schema.hashes import file_hash

_MEBIBYTES = 8192
_OURS = re.compile(r"entry-[0-9a-f]{64}(\.\w+)?")  # an entry, or one that is being written
_FILES, _HASH = "files", "sha256"

_log = logging.getLogger(__name__)


@dataclass
class Cache:
    """With `is_trusted` off, as under `--force`, only what this run has kept is found."""

    folder: Path
    most_bytes: int
    is_trusted: bool = True
    _fresh: set[str] = field(default_factory=set)

    @classmethod
    def from_environment(cls, *, is_trusted: bool = True) -> Cache:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        folder = os.environ.get("REMODELER_CACHE") or Path(home, "shape-remodeler")
        bound = os.environ.get("REMODELER_CACHE_MIB") or str(_MEBIBYTES)
        if not bound.isdecimal():
            raise RemodelerError(f"REMODELER_CACHE_MIB is a whole number, and not {quoted(bound)}")
        return cls(Path(folder).absolute(), int(bound) << 20, is_trusted)

    def place_of(self, key: str) -> Path:
        """Other tools name files by a bare hash too, and may share the folder."""
        return self.folder / f"entry-{key}"

    def find(self, key: str) -> Path | None:
        entry = self.place_of(key)
        if self.is_trusted or key in self._fresh:
            with suppress(OSError, ValueError):
                if (entry / _HASH).read_text() == key + file_hash(entry / _FILES):
                    with suppress(OSError):  # a cache that is only read still serves
                        entry.touch()
                    return entry / _FILES
        return None

    def keep(self, key: str, files: Path) -> None:
        """It takes the folder away."""
        try:
            if _size_of(files) <= self.most_bytes:
                self._put(key, files)
            self._prune()
        except OSError as error:  # no warning, on which `strict` would fail a sound export
            _log.info("nothing was kept in %s: %s", self.folder, error.strerror or error)

    def _put(self, key: str, files: Path) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry = self.place_of(key)
        draft = Path(tempfile.mkdtemp(prefix=f"{entry.name}.", dir=self.folder))
        try:
            (draft / _HASH).write_text(key + file_hash(files))
            shutil.move(files, draft / _FILES)
            _remove(entry)
            draft.rename(entry)
            self._fresh.add(key)
        finally:
            _remove(draft)

    def _prune(self) -> None:
        """Those that were used longest ago go first."""
        entries = [each for each in self.folder.glob("*") if _OURS.fullmatch(each.name)]
        room = self.most_bytes
        for entry in sorted(entries, key=lambda each: -each.stat().st_mtime_ns):
            room -= _size_of(entry)
            if room < 0:
                _remove(entry)


def _size_of(folder: Path) -> int:
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())


def _remove(entry: Path) -> None:
    if entry.is_file() or entry.is_symlink():
        entry.unlink()
    shutil.rmtree(entry, ignore_errors=True)
