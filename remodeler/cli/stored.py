"""The files that hold signatures, and can be read with no model loaded."""

from __future__ import annotations

from pathlib import Path

from remodeler.checking.files import lock_of
from remodeler.extras import require
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.schema.signature_file import load_signatures


def holds_signatures(name: str) -> bool:
    return name.lower().endswith((".json", ".rir"))


def stored_signatures(path: Path) -> list[SubnetSignature]:
    """Those of a lock or a contract, or the one of an IR file."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise RemodelerError(
            f"{path} is a registry, where a lock or a contract is due; "
            f"`remodeler inspect {lock_of(path)} -c {path} --format json` prints its contract"
        )
    if path.suffix.lower() != ".rir":
        return load_signatures(path)
    require("onnx", "reading an IR file")
    from remodeler.ir.file import read_contract

    return [read_contract(path)]
