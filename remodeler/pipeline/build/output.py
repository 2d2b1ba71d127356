"""A target's folder: whether it is as a build left it, and how a new build takes its place."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from remodeler.backends.reader import format_of, own_contract
from remodeler.model.errors import RemodelerError
from remodeler.model.evidence import Evidence, Record, Stamp
from remodeler.model.spelling import listing
from remodeler.pipeline.folder.contents import Contents
from remodeler.pipeline.folder.records import CONTRACT, EVIDENCE, evidence_text, read_evidence
from remodeler.pipeline.folder.staging import locked, put_in_place, set_aside
from remodeler.schema.atomic import refuse_to_replace, write_text
from remodeler.schema.hashes import file_hash, value_hash


def evidence_in(folder: Path) -> Evidence | None:
    try:
        return read_evidence(folder / EVIDENCE)
    except RemodelerError:
        return None


def damage_in(folder: Path, evidence: Evidence) -> Iterator[str]:
    """Each way in which the folder is no longer what its stamp was written for."""
    assert evidence.build is not None
    for name, due in files_of(evidence.artifacts).items():
        try:
            if file_hash(folder / name) != due:
                yield f"{name} has changed since it was built"
        except OSError:
            yield f"{name} is missing"
    try:
        if _evidence_hash(folder) != evidence.build.evidence_sha256:
            yield f"{CONTRACT} or {EVIDENCE} has changed since it was built"
    except OSError:
        yield f"{CONTRACT} is missing"


def files_of(records: Sequence[Record]) -> dict[str, str]:
    return {name: sha256 for record in records for name, sha256 in record.hashes.items()}


def _evidence_hash(folder: Path) -> str:
    records = json.loads((folder / EVIDENCE).read_bytes())["artifacts"]
    return value_hash([records, file_hash(folder / CONTRACT)])


def refuse_anothers(folder: Path, registry: Path) -> None:
    """Two registries in one folder may each have a target of the same name."""
    evidence = evidence_in(folder)
    other = registry.with_name(evidence.build.registry) if evidence and evidence.build else registry
    if other != registry and other.is_file():
        raise RemodelerError(
            f"{folder} was built from {other}: give this target an `output` of its own, "
            "or replace that build with `--force`"
        )


def install(
    staging: Path,
    folder: Path,
    registry: Path,
    made_from: Mapping[str, str],
    sources: Collection[Path],
    *,
    force: bool,
) -> Evidence:
    """Stamps the export in `staging`, and moves it into place. What an earlier build left goes."""
    records = read_evidence(staging / EVIDENCE).artifacts
    stamp = Stamp(
        registry=registry.name, made_from=dict(made_from), evidence_sha256=_evidence_hash(staging)
    )
    write_text(staging / EVIDENCE, evidence_text(records, stamp))
    new = sorted({*files_of(records), CONTRACT, EVIDENCE})
    with locked(folder):
        contents, earlier = Contents.read(folder), evidence_in(folder)
        recorded = files_of(contents.records or ())
        unmade = (name for name in recorded if name not in new and (folder / name).exists())
        left = [name for name in unmade if contents.is_ours(name)]  # an edited one is the user's
        refuse_to_replace([folder / name for name in (*new, *left)], sources)
        if not force:
            is_built = earlier is not None and earlier.build is not None
            others = [] if is_built else list(left)
            others += [
                name
                for name in new
                if os.path.lexists(folder / name)
                and not (is_built and name in recorded)
                and not _is_exported(name, contents, staging)
            ]
            if others:
                raise RemodelerError(
                    f"{folder} holds {listing(others)}, which no build wrote: give the target "
                    "another `output`, or replace that with `--force`"
                )
        for name in left:
            set_aside(staging, folder / name)
        put_in_place(staging, folder)
    return Evidence(version=1, artifacts=records, build=stamp)


def _is_exported(name: str, contents: Contents, staging: Path) -> bool:
    """For a folder whose evidence may be damaged or gone."""
    path = contents.folder / name
    if name in (CONTRACT, EVIDENCE):
        return contents.records is not None or contents.contracts is not None
    with suppress(RemodelerError, OSError):
        if contents.is_ours(name) or file_hash(path) == file_hash(staging / name):
            return True
        if contents.records is None:
            is_listed = name.partition(".")[0] in {
                n.partition(".")[0] for n in contents.contracts or ()
            }
            return is_listed or (format_of(name) is not None and own_contract(path) is not None)
    return False
