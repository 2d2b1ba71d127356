"""Checks an editor's text against the lock beside its file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from remodeler.checking.check import Checker, has_lock, raw_signatures
from remodeler.checking.editor_schema import json_schema
from remodeler.checking.files import lock_of
from remodeler.model.diagnostic import KeyPath
from remodeler.model.errors import RegistryError
from remodeler.model.forms import Schema
from remodeler.model.registry import BUILD
from remodeler.model.signature import SubnetSignature
from remodeler.resolve.subnet import Resolved
from remodeler.schema.document import read_document
from remodeler.schema.source import Source
from remodeler.schema.tree import Fault, Located

Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Lock:
    signatures: list[SubnetSignature] | None
    faults: list[Fault]  # at the registry's start, since an editor has not opened the lock

    @cached_property
    def schema(self) -> Schema:
        return json_schema(self.signatures)


def stamp_of(registry: Path) -> Stamp:
    """It changes with the lock."""
    try:
        status = lock_of(registry).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@lru_cache(maxsize=16)
def _read_lock(registry: Path, stamp: Stamp) -> Lock:
    signatures, found = raw_signatures(lock_of(registry) if has_lock(registry) else None)
    name = lock_of(registry).name
    told = (each.model_copy(update={"message": f"{name}: {each.message}"}) for each in found)
    return Lock(signatures, [Fault(each, Located()) for each in told])


class Analysis:
    def __init__(self, text: str, path: Path) -> None:
        self.text, self.path, self.stamp = text, path, stamp_of(path)
        self.lock = _read_lock(path, self.stamp)
        try:
            source, refusals = Source.decode(text.encode(errors="surrogatepass"), str(path)), []
        except RegistryError as refusal:
            source, refusals = Source(""), [Fault(each, Located()) for each in refusal.diagnostics]
        self.document = read_document(source)
        self.checker = Checker(self.lock.signatures)
        self.subnets, faults = self.checker.examine(self.document)
        self.faults = [*self.lock.faults, *refusals, *faults]

    def boundaries(self, path: KeyPath) -> dict[str, Resolved]:
        """Those that a place in the registry bears on, by the name of their variant, if any."""
        only = str(path[2]) if path[1:2] == ("variants",) and len(path) > 2 else None
        found = {}
        for name, resolved in self.subnets.items():
            subnet, _, variant = name.partition(".")
            if (subnet,) == path[:1] and only in (None, variant):
                found[variant] = resolved
        return found

    def format_at(self, path: KeyPath) -> Located | None:
        """The `to` of the target in `$build` that a place lies in."""
        is_inside = path[:2] == (BUILD, "targets")
        return self.document.root.follow(path[:3]).child("to") if is_inside else None

    @cached_property
    def unsound(self) -> set[str | int]:
        """The subnets with an error, whose boundary is therefore not known."""
        errors = (fault.diagnostic for fault in self.faults if fault.diagnostic.is_error)
        return {found.path[0] for found in errors if found.path}
