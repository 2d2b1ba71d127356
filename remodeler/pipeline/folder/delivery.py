"""Puts an export into its folder, beside what is there, so that nothing is lost."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from remodeler.model.errors import RemodelerError
from remodeler.model.evidence import Record
from remodeler.model.signature import SubnetSignature
from remodeler.pipeline.folder.contents import Contents
from remodeler.pipeline.folder.records import (
    CONTRACT,
    EVIDENCE,
    evidence_text,
    late_record,
    name_in,
)
from remodeler.pipeline.folder.staging import locked, put_in_place
from remodeler.schema.atomic import refuse_to_replace, write_text
from remodeler.schema.signature_file import merged, signatures_text


@dataclass(frozen=True)
class Delivery:
    folder: Path
    sources: Collection[Path]  # the model's own files, which not even `force` replaces
    passed_over: Collection[str]
    force: bool
    _ours: set[object] = field(default_factory=set)  # so that each is hashed once

    def contents(self) -> Contents:
        with locked(self.folder, shared=True):  # or another export could be half in place
            return Contents.read(self.folder)

    def check_room(self, names: Iterable[str]) -> None:
        """Raises where writing these files would lose one that is not an earlier export's."""
        if os.path.isdir(self.folder):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
            with locked(self.folder, shared=True):
                self._check_room(names, Contents.read(self.folder))

    def _check_room(self, names: Iterable[str], contents: Contents) -> None:
        paths = [self.folder / name for name in dict.fromkeys((*names, CONTRACT, EVIDENCE))]
        refuse_to_replace(paths, self.sources)
        if self.force:
            return
        for path in filter(os.path.lexists, paths):
            if not (path.exists() and self._is_ours(path, contents)):
                raise RemodelerError(
                    f"{path} is in the way: no export wrote it, or it has changed since. "
                    "Write to another folder, or replace it with `--force`"
                )

    def _is_ours(self, path: Path, contents: Contents) -> bool:
        status = path.stat()
        stamp = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if (stamp in self._ours and path.is_file()) or contents.is_ours(name_in(self.folder, path)):
            self._ours.add(stamp)
            return True
        return False

    def deliver(
        self,
        staging: Path,
        records: Sequence[Record],
        signatures: Sequence[SubnetSignature],
        judge: Callable[[Sequence[str]], None],
    ) -> None:
        """`judge` gets the warnings, and may raise while the folder is still as it was."""
        written = {name for record in records for name in record.hashes}
        with locked(self.folder):
            contents = Contents.read(self.folder)
            self._check_room(sorted(written), contents)
            # Exporting one subnet again must not lose the contracts of those beside it.
            earlier = (contents.contracts or {}).values() if self.passed_over else ()
            contracts = {each.name: each for each in merged(earlier, signatures)}
            others = [e for e in contents.artifacts() if name_in(self.folder, e[0]) not in written]
            faults = {each: contents.mismatch(*each, contracts) for each in others}
            judge(
                [
                    f"{path}, from an earlier export, no longer matches {CONTRACT} ({fault}): "
                    "export it again, or remove it"
                    for (path, _), fault in faults.items()
                    if fault
                ]
            )
            old = filter(None, (contents.record_of(*each) for each in others))
            kept = [self._beside(record, staging, records, contents) for record in old]
            was = contents.contracts or {}
            kept += [
                late_record(path, was[subnet])
                for path, subnet in others
                if faults[path, subnet]
                and not contents.record_of(path, subnet)
                and not contents.mismatch(path, subnet, was)
            ]
            replaced = [record for record in contents.records or () if record.file in written]
            needed = written.union(*(record.hashes for record in kept))
            outdated = self._outdated(contents, replaced, needed)
            write_text(staging / CONTRACT, signatures_text(contracts.values()))
            write_text(staging / EVIDENCE, evidence_text([*kept, *records]))
            put_in_place(staging, self.folder)
            for path in outdated:
                path.unlink()

    def _beside(
        self, record: Record, staging: Path, new: Iterable[Record], contents: Contents
    ) -> Record:
        """The record of a variant that stays, while the weights that it shares are replaced."""
        hashes = {name: text for each in new for name, text in each.companions.items()}
        companions = dict(record.companions)
        for name in companions.keys() & hashes.keys():
            if name.endswith(".json"):  # a bundle's, which serves all its precisions
                companions[name] = hashes[name]
            elif (self.folder / name).is_file() and contents.is_ours(name):
                if not _begins_with(staging / name, self.folder / name):
                    raise RemodelerError(
                        f"another export has changed {self.folder / name}, which {record.file} "
                        "needs: export again"
                    )
                companions[name] = hashes[name]
            else:  # it would run, on other weights than its own
                raise RemodelerError(
                    f"{self.folder / record.file} needs {name} as that was, and it is gone or has "
                    "changed: export that variant too, or remove it"
                )
        return record.model_copy(update={"companions": companions})

    def _outdated(
        self, contents: Contents, replaced: Iterable[Record], needed: Collection[str]
    ) -> list[Path]:
        """The weights and samples of a replaced artifact, that none needs any more."""
        sources = set(map(os.path.realpath, self.sources))
        names = {name for record in replaced for name in record.companions if name not in needed}
        return [
            path
            for path in map(self.folder.joinpath, names)
            if path.is_file() and os.path.realpath(path) not in sources
            if contents.is_ours(name_in(self.folder, path))
        ]


def _begins_with(path: Path, start: Path) -> bool:
    with path.open("rb") as whole, start.open("rb") as part:
        chunks = iter(lambda: part.read(1 << 20), b"")
        return all(whole.read(len(chunk)) == chunk for chunk in chunks)
