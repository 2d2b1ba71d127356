"""Reads the files that hold signatures, with no model loaded."""

from __future__ import annotations

import os
from pathlib import Path

import click

from remodeler.backends.reader import format_of, own_contract, own_contracts
from remodeler.checking.files import lock_of
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.pipeline.folder.records import CONTRACT
from remodeler.pipeline.folder.staging import locked
from remodeler.schema.signature_file import load_signatures

_ALSO_MODELS = (".onnx", ".pt2")


def hold_still(*paths: str | Path) -> None:
    """Until the command ends, no export puts files into these folders, or beside these files."""
    for path in map(Path, paths):
        if format_of(path.name) or os.path.isfile(path):  # noqa: PTH113  # never raises
            folder = Path(os.path.realpath(path)).parent
        elif os.path.isdir(path):  # noqa: PTH112
            folder = path
        else:
            continue
        click.get_current_context().with_resource(locked(folder, shared=True))


def holds_signatures(name: str) -> bool:
    """Whether it can only be read for its signatures, and is no MODEL."""
    format = format_of(Path(name).name)
    return name.lower().endswith(".json") or bool(format and format.suffix not in _ALSO_MODELS)


def exported_contract(name: str) -> SubnetSignature | None:
    """That of a MODEL which an export wrote."""
    is_file = name.lower().endswith(_ALSO_MODELS) and Path(name).is_file()
    return own_contract(Path(name)) if is_file else None


def stored_signatures(path: Path) -> list[SubnetSignature]:
    """Those of a lock or a contract, or of an artifact."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise RemodelerError(
            f"{path} is a registry, where a lock or a contract is expected; "
            f"`remodeler inspect {lock_of(path)} -c {path} --format json` prints its contract"
        )
    format = format_of(path.name)
    if format is None:
        return load_signatures(path)
    if own := own_contracts(path):
        return own
    beside = path.with_name(CONTRACT)
    if format.suffix == ".nnef.tgz" and beside.is_file():  # the first release put none in
        for contract in load_signatures(beside):
            if contract.name + format.suffix == path.name:
                return [contract]
    advice = f"; `remodeler inspect {path} --format json` prints its signature"
    raise RemodelerError(
        f"{path} holds no contract: no export wrote it, or its boundary has changed since"
        + advice * (format.suffix in _ALSO_MODELS)
    )
