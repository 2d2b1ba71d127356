"""Writes several files into a folder, all or none, even while other processes write there."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from remodeler.backends.backend import release_mapped_files
from remodeler.model.errors import RemodelerError
from remodeler.model.evidence import BUNDLED

_PREFIX = ".remodeler-"
_NEW, _OLD = "new", "old"


@contextmanager
def locked(folder: Path, *, wait: bool = True, shared: bool = False) -> Iterator[bool]:
    """Gives whether the lock is held. It leaves no file, and ends with its process.

    Readers share it, and need no right to write.
    """
    with ExitStack() as stack:
        try:
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(descriptor, kind | (0 if wait else fcntl.LOCK_NB))
        except (ImportError, OSError):  # it is taken, or this system cannot lock a folder
            is_held = False
        else:
            is_held = True
        yield is_held


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A hidden place in `folder` to write to. What `put_in_place` has not taken is removed."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            with locked(folder):  # or another export could take ours for an abandoned one
                _clear_abandoned(folder)
                scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
                stack.callback(shutil.rmtree, scratch, ignore_errors=True)
                stack.enter_context(locked(scratch))
            (scratch / _NEW).mkdir()
            (scratch / _OLD).mkdir()
            yield scratch / _NEW
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise RemodelerError(f"cannot write into {folder}: {cause or error}") from error
    finally:
        for each in made:
            with suppress(OSError):  # it holds the result, or someone else's files
                each.rmdir()


def _clear_abandoned(folder: Path) -> None:
    for scratch in folder.glob(f"{_PREFIX}*"):
        with suppress(OSError), locked(scratch, wait=False) as is_abandoned:
            if is_abandoned and {each.name for each in scratch.iterdir()} <= {_NEW, _OLD}:
                shutil.rmtree(scratch)


def put_in_place(staging: Path, folder: Path) -> None:
    release_mapped_files()
    for file in [*staging.iterdir(), *staging.glob(f"{BUNDLED}/*")]:
        target = folder / file.relative_to(staging)
        if target.exists() and target.is_dir() != file.is_dir():
            kind = "folder" if target.is_dir() else "file"
            raise RemodelerError(f"cannot write {target}: a {kind} has that name")
    try:
        _move(staging, folder)
    except KeyboardInterrupt:  # the rest takes an instant, and half would be neither export
        _move(staging, folder)
        raise


def _move(staging: Path, folder: Path) -> None:
    for file in sorted(staging.iterdir(), key=lambda file: file.suffix == ".json"):
        target = folder / file.name
        if file.name == BUNDLED and target.is_dir():  # it may hold other precisions
            for inner in file.iterdir():
                inner.replace(target / inner.name)
            continue
        if target.is_dir():  # an artifact that is a folder cannot be replaced in one step
            set_aside(staging, target)
        file.replace(target)


def set_aside(staging: Path, path: Path) -> None:
    """It is removed with the staging folder."""
    path.rename(staging.with_name(_OLD) / path.name)
