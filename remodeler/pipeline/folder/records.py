"""Reads and writes `verification.json`, and computes the hashes in it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from remodeler.backends.backend import BUNDLED_WEIGHTS, WEIGHTS
from remodeler.model.errors import RemodelerError
from remodeler.model.evidence import Evidence, Origin, Record, Stamp
from remodeler.model.report import Doubt, Exported
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import printable, quoted
from remodeler.pipeline.folder.redaction import without_folders
from remodeler.schema.hashes import file_hash

CONTRACT = "contract.json"
EVIDENCE = "verification.json"
# What an artifact's name is followed by in its companions'.
STATES = ".states.npz"
SAMPLES = ".samples.npz"

NO_RECORD = Doubt(
    code="no-record", message="its export left no record, so only its boundary was checked"
)


def name_in(folder: Path, path: Path) -> str:
    """As a record names the file."""
    return path.relative_to(folder).as_posix()


def records_of(results: Iterable[Exported], tolerance: float | None, folder: Path) -> list[Record]:
    hash_of = cache(file_hash)  # variants share files
    return [_record_of(result, tolerance, folder, hash_of) for result in results]


def _record_of(
    result: Exported, tolerance: float | None, folder: Path, hash_of: Callable[[Path], str]
) -> Record:
    path, verification = result.path, result.verification
    shown = {"runtime", "sizes", "largest_error", "doubts", "data_samples", "measurement"}
    return Record(
        file=name_in(folder, path),
        subnet=result.signature.name,
        function=result.function,
        sha256=hash_of(path),
        status=verification.status if verification else "skipped",
        **(verification.model_dump(include=shown) if verification else {}),
        tolerance=tolerance,
        contract_sha256=contract_hash(result.signature),
        companions={name_in(folder, each): hash_of(each) for each in result.companions},
        origin=Origin.model_validate_json(text) if (text := result.signature.origin) else None,
    )


def late_record(path: Path, contract: SubnetSignature) -> Record:
    """For an artifact that has none, before the contract that it was exported to is replaced."""
    return Record(
        file=path.name,
        subnet=contract.name,
        sha256=file_hash(path),
        status="partial",
        doubts=(NO_RECORD,),
        contract_sha256=contract_hash(contract),
        companions={
            each.name: file_hash(each) for each in companions_of(path) if each.suffix == WEIGHTS
        },
    )


def companions_of(path: Path) -> list[Path]:
    """For an artifact that lies alone with them. Their names begin with its own."""
    starts = f"{path.name}.", path.name + BUNDLED_WEIGHTS
    return sorted(each for each in path.parent.iterdir() if each.name.startswith(starts))


def contract_hash(contract: SubnetSignature) -> str:
    fields = contract.model_dump(mode="json", exclude_defaults=True)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def evidence_text(records: Iterable[Record], build: Stamp | None = None) -> str:
    listed = sorted(map(_redacted, records), key=lambda each: each.file)
    evidence = Evidence(version=1, artifacts=tuple(listed), build=build)
    return evidence.model_dump_json(indent=2, exclude=None if build else {"build"}) + "\n"


def _redacted(record: Record) -> Record:
    """A doubt may quote another library's error, and the folder is made to be handed on."""
    doubts = []
    for doubt in record.doubts:
        where = doubt.where and without_folders(doubt.where)
        told = {"message": without_folders(doubt.message), "where": where}
        doubts.append(doubt.model_copy(update=told))
    return record.model_copy(update={"doubts": tuple(doubts)})


def read_records(path: Path) -> list[Record]:
    return list(read_evidence(path).artifacts)


def read_evidence(path: Path) -> Evidence:
    try:
        return Evidence.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise RemodelerError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        if problem["loc"] == ("version",) and isinstance(problem["input"], int):
            raise RemodelerError(
                f"{path} has version {problem['input']}, and this release reads 1: "
                "upgrade shape-remodeler"
            ) from None
        where = quoted(".".join(map(str, problem["loc"])))
        cause = f"{printable(problem['msg'].lower())}, at {where}"
        raise RemodelerError(f"{path} is damaged: {cause}") from None
    except (ValueError, RecursionError) as error:
        raise RemodelerError(f"{path} is damaged: it is not JSON ({error})") from None
