"""`diff --against` compares each registry's boundary in the work tree with that in a commit."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from remodeler.checking.check import has_lock, raw_signatures
from remodeler.checking.files import is_lock, is_registry, lock_of, registries_below, registries_of
from remodeler.checking.history import Commit
from remodeler.model.errors import RegistryError, RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.schema.document import read_document
from remodeler.schema.source import Source
from remodeler.validators.validate import validate


class Pair(NamedTuple):
    """Two boundaries to compare. `note` says where they are not simply before and after."""

    registry: str | None
    old: Sequence[SubnetSignature]
    new: Sequence[SubnetSignature]
    note: str | None = None


def boundary_of(registry: Path, lock: Path | None = None) -> list[SubnetSignature]:
    """The contract that a registry gives the model of its lock."""
    document = read_document(Source.read(registry))
    if lock is None and not has_lock(registry):
        raise RemodelerError(
            f"{registry} has no lock, so its boundary is not known; "
            f"`remodeler lock MODEL -c {registry}` writes one"
        )
    signatures, faults = raw_signatures(lock or lock_of(registry))
    if faults:
        raise RegistryError(faults)
    subnets, findings = validate(document.registry, signatures, unread=document.unread)
    if errors := [found for found in document.report(findings) if found.is_error]:
        raise RegistryError(errors)
    return [resolved.final for resolved in subnets.values()]


def pairs_against(ref: str, paths: Sequence[Path]) -> list[Pair]:
    """A path is a registry, a lock or a folder, on either side."""
    first = paths[0].absolute()
    commit = Commit(ref, next(each for each in (first, *first.parents) if each.is_dir()))
    places = [commit.place_of(path) for path in paths]
    with TemporaryDirectory() as scratch:
        past = Path(scratch)
        here = [each for place in places for each in _registries(commit.top, place)]
        commit.copy_to(past, [*places, *here])
        found: dict[Path, None] = {}
        for path, place in zip(paths, places, strict=True):
            own = [each for top in (commit.top, past) for each in _registries(top, place)]
            if not own and not (commit.top / place).is_dir():
                raise RemodelerError(f"there is no registry {path}, here or in {ref}")
            found |= dict.fromkeys(own)
        shown = {place: Path(os.path.relpath(commit.top / place)) for place in sorted(found)}
        apart = "it is in another git repository, so it was not compared"
        pairs = [
            _pair(past / place, new, ref) if commit.holds(place) else Pair(str(new), [], [], apart)
            for place, new in shown.items()
        ]
        return _with_moves(pairs)


def _registries(top: Path, place: Path) -> Iterator[Path]:
    path = top / place
    if path.is_dir():
        found = list(registries_below(path))
    elif is_lock(path):
        found = registries_of(path)
    else:
        is_one = path.suffix.lower() in (".yaml", ".yml") or is_registry(path) or has_lock(path)
        found = [path] if is_one and path.is_file() else []
    return (each.relative_to(top) for each in found)


def _pair(old: Path, new: Path, ref: str) -> Pair:
    name = str(new)
    if not has_lock(old) and not (new.exists() and has_lock(new)):
        return Pair(name, [], [], "it has no lock, so it was not compared")
    now = boundary_of(new) if new.exists() else []
    if not old.exists():
        return Pair(name, [], now)
    note = None if has_lock(old) else f"it had no lock in {ref}, so today's stands for both sides"
    try:
        before = boundary_of(old, lock_of(old if has_lock(old) else new))
    except RegistryError as refusal:  # which must not stop the change that fixes it
        if refusal.diagnostics[0].code == "newer-lock":
            raise
        cause = refusal.diagnostics[0].message
        return Pair(name, [], [], f"it was invalid in {ref} ({cause}), so it was not compared")
    return Pair(name, before, now, note)


def _with_moves(pairs: list[Pair]) -> list[Pair]:
    """A registry that is gone has moved, where just one new registry has its subnets."""
    gone = [pair for pair in pairs if pair.old and not pair.new]
    added = [pair for pair in pairs if pair.new and not pair.old]
    for source in gone:
        names = {each.name for each in source.old}
        rivals = [pair for pair in gone if {each.name for each in pair.old} == names]
        heirs = [pair for pair in added if {each.name for each in pair.new} == names]
        if len(rivals) == len(heirs) == 1:
            moved = heirs[0]._replace(old=source.old, note=f"it was {source.registry}")
            pairs = [moved if pair is heirs[0] else pair for pair in pairs if pair is not source]
    return pairs
