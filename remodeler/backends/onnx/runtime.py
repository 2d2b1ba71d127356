"""Runs an exported ONNX file in onnxruntime."""

from __future__ import annotations

import re
from pathlib import Path

import onnxruntime

from remodeler.model.errors import VerificationError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.onnxgraph.file.protos import checker
from remodeler.providers.onnx.session import Session, is_of_a_lack
from remodeler.verification.subjects import Runtime

RUNTIME = f"onnxruntime {onnxruntime.__version__}"


def checker_fault(path: Path) -> str | None:
    try:
        checker.check_model(path, full_check=True)
    except Exception as error:
        return cause_of(error)
    return None


def invalidity(path: Path) -> str | None:
    """The checker's complaint, unless it is of an op or a version that a runtime may yet know."""
    fault = checker_fault(path)
    return None if fault is None or is_of_a_lack(fault) else fault


def load(path: Path, contract: SubnetSignature) -> Runtime:
    try:
        session = Session(path)
    except Exception as error:
        cause = cause_of(error)
        if lacking := re.search(r"Could not find an implementation for (\w+)", cause):
            raise VerificationError(
                f"onnxruntime has no CPU kernel for its {lacking[1]} at that type, so it cannot be "
                "verified; use float32, or export with `--no-verify`"
            ) from error
        raise VerificationError(f"onnxruntime cannot load it: {cause}") from error
    for names, due in ((session.inputs, contract.inputs), (session.outputs, contract.outputs)):
        if names != (wanted := [tensor.name for tensor in due]):
            raise VerificationError(
                f"it has {listing(names)}, where {listing(wanted)} are expected"
            )
    return session.run
