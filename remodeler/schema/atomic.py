"""Writes a file whole or not at all."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from remodeler.model.errors import RemodelerError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` when the block ends without an error."""
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise _unspellable(path) from None
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise RemodelerError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def require_spellable(*paths: Path) -> None:
    """For files that a runtime will open: each is handed its path in UTF-8, whatever the locale."""
    for path in paths:
        with suppress(UnicodeEncodeError):
            if os.fsencode(path) == str(path).encode():
                continue
        raise _unspellable(path)


def _unspellable(path: Path) -> RemodelerError:
    return RemodelerError(
        f"cannot use the path {str(path)!a}: it is not the same in UTF-8 and in the locale's "
        f"encoding, {sys.getfilesystemencoding()}; choose a plainer name, or a UTF-8 locale"
    )


def refuse_to_replace(
    targets: Iterable[Path],
    sources: Iterable[Path],
    reason: str = "is part of the source model: write to another folder",
) -> None:
    """Raises where writing a target would change or unlink a file that the user gave."""
    precious = {os.path.realpath(source): source for source in sources}
    for target in targets:
        if source := precious.get(os.path.realpath(target)):
            raise RemodelerError(f"{source} {reason}")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
