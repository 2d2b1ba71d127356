"""Writing several files into a folder, all of them or none."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from remodeler.model.errors import RemodelerError


@contextmanager
def staged(folder: Path, *, last: str) -> Iterator[Path]:
    """A folder whose content moves into `folder` when the block ends without an error."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".remodeler-", dir=folder) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            yield new
            _move(sorted(new.iterdir(), key=lambda file: file.name == last), folder, old)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise RemodelerError(f"cannot write into {folder}: {cause or error}") from None
    finally:
        for each in made:
            with suppress(OSError):  # it holds the result, or someone else's files
                each.rmdir()


def _move(files: list[Path], folder: Path, discarded: Path) -> None:
    for file in files:
        target = folder / file.name
        if target.exists() and target.is_dir() != file.is_dir():
            kind = "folder" if target.is_dir() else "file"
            raise RemodelerError(f"cannot write {target}: a {kind} has that name")
    for file in files:
        target = folder / file.name
        if target.is_dir():  # an artifact that is a folder cannot be replaced in one step
            target.rename(discarded / file.name)
        file.replace(target)


def remove_artifact(path: Path) -> None:
    """The artifact, and the files that belong to it."""
    for each in path.parent.iterdir():
        if each.name.startswith(path.name):
            shutil.rmtree(each) if each.is_dir() else each.unlink()
