"""Copies the registries and locks out of a git commit, so that they read like any others."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from remodeler.checking.files import REGISTRY_SUFFIXES, lock_of
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import printable, quoted
from remodeler.schema.document import label_files


class Commit:
    def __init__(self, ref: str, inside: Path) -> None:
        """`inside` is any folder of the repository."""
        top = _git(inside, "rev-parse", "--show-toplevel")
        if top.returncode:
            raise RemodelerError(f"`--against` needs a git work tree: {_complaint(top)}")
        self.top = Path(os.fsdecode(top.stdout.removesuffix(b"\n"))).resolve()
        found = _git(self.top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}")
        if found.returncode and ref != "HEAD":  # which names nothing before the first commit
            raise RemodelerError(
                f"git knows no commit {quoted(ref)}; in a shallow clone, `git fetch` it first"
            )
        self._tree = None if found.returncode else found.stdout.strip().decode()

    def place_of(self, path: Path) -> Path:
        """From the top of the repository."""
        absolute = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        if not absolute.is_relative_to(self.top):
            raise RemodelerError(f"{path} is outside the repository {self.top}")
        return absolute.relative_to(self.top)

    def holds(self, place: Path) -> bool:
        """Whether it is in this repository, and not in a submodule or another one inside it."""
        return not any((self.top / folder / ".git").exists() for folder in place.parents[:-1])

    def copy_to(self, folder: Path, places: Sequence[Path]) -> None:
        """Each file at or below these places that may be a registry, and its lock."""
        listed = _git(self.top, "ls-tree", "-rz", "--name-only", self._tree) if self._tree else None
        if listed and listed.returncode:
            raise RemodelerError(f"git cannot list the commit: {_complaint(listed)}")
        names = os.fsdecode(listed.stdout).split("\0") if listed else []
        files = {Path(name) for name in names if name.lower().endswith(REGISTRY_SUFFIXES)}
        files.update(place for place in places if place.as_posix() in names)
        for file in files:
            is_likely = lock_of(file) in files or file.stem.endswith("shapes") or file in places
            is_wanted = any(file.is_relative_to(p) or lock_of(file) == p for p in places)
            if is_likely and is_wanted and ".." not in file.parts:
                for each in files & {file, lock_of(file)}:
                    (folder / each).parent.mkdir(parents=True, exist_ok=True)
                    (folder / each).write_bytes(self._content(each))
                self._copy_labels(file, folder, names)

    def _copy_labels(self, registry: Path, folder: Path, names: Collection[str]) -> None:
        """The files of labels that a registry names, as the commit has them."""
        if registry.as_posix() not in names or b"labels" not in (folder / registry).read_bytes():
            return
        for word in label_files(folder / registry):
            file = Path(os.path.normpath(registry.parent / word))
            if file.as_posix() in names and ".." not in file.parts:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_bytes(self._content(file))

    def _content(self, file: Path) -> bytes:
        name = os.fsencode(f"{self._tree}:{PurePosixPath(file)}\n")
        shown = _git(self.top, "cat-file", "--batch", "--follow-symlinks", given=name)
        header, _, content = shown.stdout.partition(b"\n")
        if header.split()[1:2] != [b"blob"]:
            raise RemodelerError(f"git cannot read {file} in the commit: it may link outside")
        return content.removesuffix(b"\n")


def _git(folder: Path, *words: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    env = dict(os.environ)
    # A hook in a linked work tree is given GIT_DIR alone, with which any folder passes for the top.
    if "GIT_WORK_TREE" not in env:
        env.pop("GIT_DIR", None)
    try:
        return subprocess.run(
            ["git", *words], cwd=folder, env=env, input=given, capture_output=True
        )
    except OSError as error:
        raise RemodelerError(f"`--against` cannot run git: {error.strerror}") from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return printable(done.stderr.decode(errors="replace").partition("\n")[0])
