"""Opens an IR file on disk."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from remodeler.appliers.examples import Array
from remodeler.backends.reader import require_runtime
from remodeler.ir.file import read_contract
from remodeler.model.errors import VerificationError
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.providers.inner_values import Record
from remodeler.verification.subjects import Artifact, Runtime

__all__ = ["open_artifact", "read_contract"]


def open_artifact(path: Path, due: SubnetSignature) -> Artifact:
    runtime = f"shape-remodeler {version('shape-remodeler')}"
    return Artifact(lambda: _load(path, due), runtime=runtime, record=partial(_record, path))


def _record(path: Path, arrays: Sequence[Array]) -> Record:
    from remodeler.backends.ir.inner_values import record_of_model  # which needs torch

    return record_of_model(path, arrays)


def _load(path: Path, due: SubnetSignature) -> Runtime:
    require_runtime("torch", "running an IR file")
    from remodeler.ir.runtime.session import Session

    session = Session(path)
    for tensors in ((session.contract.inputs, due.inputs), (session.contract.outputs, due.outputs)):
        found, wanted = ([f"{each.name}: {each}" for each in side] for side in tensors)
        if found != wanted:
            raise VerificationError(
                f"it has {listing(found)}, where {listing(wanted)} are expected"
            )
    names = [tensor.name for tensor in due.inputs]
    return lambda arrays: list(session.run(dict(zip(names, arrays, strict=True))).values())
