"""`verify DIR` checks that a folder still matches its evidence, without the model."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from remodeler.backends.reader import NOT_RUN, NoRuntime, open_artifact
from remodeler.model.errors import RemodelerError, VerificationError
from remodeler.model.evidence import BUNDLED, Record, Status
from remodeler.model.report import Doubt, Judgement
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import counted, quoted
from remodeler.pipeline.folder.contents import Contents, in_a_bundle
from remodeler.pipeline.folder.records import (
    CONTRACT,
    EVIDENCE,
    NO_RECORD,
    SAMPLES,
    name_in,
    read_records,
)
from remodeler.schema.hashes import file_hash
from remodeler.schema.signature_file import load_signatures

_LOSSY_TOLERANCE = 0.25  # on another CPU, a value may round to the next step

_log = logging.getLogger(__name__)


def audit(folder: Path, only: str | None = None, *, trust: bool = False) -> list[Judgement]:
    """One for each artifact, or for the one named `only`. It changes no file."""
    if in_a_bundle(folder):
        return audit(folder.parent, only and f"{BUNDLED}/{only}", trust=trust)
    if not (folder / CONTRACT).exists():
        raise RemodelerError(
            f"{folder} has no {CONTRACT}, so it is no export's folder; "
            "`remodeler verify ARTIFACT --against MODEL` judges any artifact"
        )
    contracts = {each.name: each for each in load_signatures(folder / CONTRACT)}
    records = read_records(folder / EVIDENCE) if (folder / EVIDENCE).exists() else []
    contents = Contents(folder, contracts, records)
    found = list(_judgements(contents, contracts, records, only, trust))
    if not found:
        raise RemodelerError(
            f"{folder / (only or '')} is nothing that an export wrote; "
            "`--against MODEL` judges any artifact"
        )
    return found


def _judgements(
    contents: Contents,
    contracts: Mapping[str, SubnetSignature],
    records: Sequence[Record],
    only: str | None,
    trust: bool,
) -> Iterator[Judgement]:
    present, hash_of = list(contents.artifacts()), cache(file_hash)
    for path, subnet in present:
        if only not in (None, name_in(contents.folder, path)):
            continue
        _log.info("verifying %s", path)
        record = contents.record_of(path, subnet)
        try:
            if record:
                _hold_to_hashes(contents.folder, record, hash_of)
            if fault := contents.mismatch(path, subnet, contracts):
                raise VerificationError(f"it does not match {CONTRACT}: {fault}")
            yield _run(path, contracts[subnet], record, trust)
        except RemodelerError as error:
            yield Judgement(path=path, status="failed", fault=str(error))
    accounted = {subnet for _, subnet in present}
    for record in records:
        path = contents.folder / record.file
        if (path, record.subnet) in present or only not in (None, record.file):
            continue
        # One that the contract had left behind was rightly removed.
        if not contents.mismatch(path, record.subnet, contracts):
            accounted.add(record.subnet)
            yield Judgement(path=path, status="failed", fault="it is missing")
    if only is not None:
        return
    for subnet in contracts:
        if subnet not in accounted:
            fault = f"its subnet {quoted(subnet)} has no artifact here"
            yield Judgement(path=contents.folder / CONTRACT, status="failed", fault=fault)


def _hold_to_hashes(folder: Path, record: Record, hash_of: Callable[[Path], str]) -> None:
    for name, due in record.hashes.items():
        which = "it" if name == record.file else name
        try:
            found = hash_of(folder / name)
        except OSError as error:
            raise VerificationError(f"{which} cannot be read: {error.strerror}") from None
        if found != due:
            raise VerificationError(f"{which} has changed since the export: its hash differs")


def _run(path: Path, contract: SubnetSignature, record: Record | None, trust: bool) -> Judgement:
    doubts = list(record.doubts) if record else [NO_RECORD]
    notes = ["its hash and its contract are those of the export"] if record else []
    notes += (
        [f"this is its function {quoted(record.function)}"] if record and record.function else []
    )
    stored = [Path(n).name for n in record.companions if n.endswith(SAMPLES)] if record else []
    replay, ran_in = None, None
    try:
        artifact = open_artifact(path, contract, trust=trust)
        runtime = artifact.load()
    except NoRuntime as error:
        if all(doubt.code != NOT_RUN for doubt in doubts):
            doubts.append(Doubt(code=NOT_RUN, message=str(error)))
    except VerificationError as error:
        if record is None or record.runtime or stored:
            raise
        # The export did not claim that it loads: it may be meant for another machine.
        doubts.append(Doubt(code=NOT_RUN, message=str(error)))
    else:
        ran_in = artifact.runtime
        place = ran_in or "NumPy"
        if artifact.stand_in and all(doubt.code != NOT_RUN for doubt in doubts):
            doubts += artifact.doubts
        if record and stored:
            from remodeler.pipeline.folder.samples import replay_samples

            tolerance = _LOSSY_TOLERANCE if record.measurement else record.tolerance
            replay = replay_samples(
                path.with_name(stored[0]), contract, runtime, tolerance, artifact.precision
            )
            notes.append(f"{counted(len(replay.sizes), 'stored sample')} agreed in {place}")
            if not artifact.stand_in and any(doubt.code == NOT_RUN for doubt in doubts):
                doubts = [each for each in doubts if each.code != NOT_RUN] + list(replay.doubts)
            else:
                notes += [doubt.message for doubt in replay.doubts]
        else:
            notes.append(f"it loads in {place}, and has no samples to replay (`export --samples`)")
    is_skipped = record is not None and record.status == "skipped"
    measurement = record.measurement if record else None
    status: Status = "partial" if doubts else "measured" if measurement else "verified"
    return Judgement(
        path=path,
        status="skipped" if is_skipped else status,
        measurement=measurement,
        runtime=ran_in,
        sizes=replay.sizes if replay else (),
        largest_error=replay.largest_error if replay else None,
        doubts=tuple(doubts),
        notes=tuple(notes),
    )
