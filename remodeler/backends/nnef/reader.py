"""Opens an NNEF archive on disk."""

from __future__ import annotations

import tarfile
import zlib
from functools import partial
from pathlib import Path

from remodeler.backends.nnef.archive import CONTRACT_HEADER
from remodeler.backends.nnef.inner_values import record_of_archive
from remodeler.backends.nnef.names import with_artifact_names
from remodeler.backends.nnef.runtime import RUNTIME, Tract, load
from remodeler.backends.reader import embedded
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.verification.subjects import Artifact


def read_contract(path: Path) -> SubnetSignature | None:
    try:
        with tarfile.open(path) as archive:
            text = archive.pax_headers.get(CONTRACT_HEADER, "")
    except OSError as error:
        raise RemodelerError(f"cannot read {path}: {error.strerror or error}") from None
    except (tarfile.TarError, EOFError, zlib.error):
        raise RemodelerError(f"{path} is not a whole NNEF archive") from None
    return embedded(text if text.startswith("{") else None, path)


def open_artifact(path: Path, due: SubnetSignature) -> Artifact:
    contract = with_artifact_names(due)
    return Artifact(
        lambda: load(Tract(), path, contract),
        signature=contract,
        runtime=RUNTIME,
        record=partial(record_of_archive, path),
    )
