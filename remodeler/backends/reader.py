"""Defines what each back end's `reader` module tells of an artifact on disk."""

from __future__ import annotations

from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from remodeler.extras import require
from remodeler.model.errors import CannotCompare, RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.schema.signature_file import parse_signatures
from remodeler.schema.source import Source
from remodeler.targets.table import FORMATS
from remodeler.targets.target import Format

if TYPE_CHECKING:
    from remodeler.verification.subjects import Artifact

NOT_RUN = "not-run"  # the doubt that a run in the real runtime settles


class NoRuntime(CannotCompare):
    """This machine cannot run the artifact, through no fault of the artifact."""


class Reader(Protocol):
    def read_contract(self, path: Path) -> SubnetSignature | None:
        """The one that an export put into the file, unless its boundary has changed since."""

    def open_artifact(self, path: Path, due: SubnetSignature) -> Artifact:
        """Whoever wrote it. Its runtime takes and gives the tensors of `due`."""


def format_of(name: str) -> Format | None:
    return next((each for each in FORMATS.values() if name.lower().endswith(each.suffix)), None)


def reader_of(path: Path) -> Reader:
    format = format_of(path.name)
    if format is None:
        suffixes = ", ".join(each.suffix for each in FORMATS.values())
        raise RemodelerError(f"{path} is no artifact: its name ends in none of {suffixes}")
    if not path.exists():
        raise RemodelerError(f"there is no file {path}")
    if format.reading_needs_extra:
        require_runtime(format.extra, f"reading {path.name}")
    return cast("Reader", import_module(f"remodeler.{format.backend.rpartition('.')[0]}.reader"))


def open_artifact(path: Path, due: SubnetSignature, *, trust: bool) -> Artifact:
    """The reader of a format that can hold code also has `open_trusted`, which lets that run."""
    reader = reader_of(path)
    trusting = getattr(reader, "open_trusted", None) if trust else None
    return (trusting or reader.open_artifact)(path, due)


def require_runtime(extra: str, purpose: str, only: Collection[str] = ()) -> None:
    try:
        require(extra, purpose, only)
    except RemodelerError as error:
        raise NoRuntime(str(error)) from None


def own_contract(path: Path, subnet: str | None = None) -> SubnetSignature | None:
    """Of several, that of this subnet, or else the first."""
    own = own_contracts(path)
    return next((each for each in own if each.name == subnet), own[0] if own else None)


def own_contracts(path: Path) -> list[SubnetSignature]:
    """The reader of a format that holds several variants in one artifact has `read_contracts`."""
    reader = reader_of(path)
    if read := getattr(reader, "read_contracts", None):
        return list(read(path))
    return list(filter(None, [reader.read_contract(path)]))


def embedded(text: str | None, path: Path) -> SubnetSignature | None:
    """The contract in the signature file that an artifact carries, if it carries one."""
    contracts = all_embedded(text, path)
    if text and len(contracts) != 1:
        raise RemodelerError(f"the contract in {path} cannot be read: it is not of one subnet")
    return contracts[0] if contracts else None


def all_embedded(text: str | None, path: Path) -> list[SubnetSignature]:
    try:
        return list(parse_signatures(Source(text))) if text else []
    except ValueError as error:
        raise RemodelerError(f"the contract in {path} cannot be read: {error}") from None
