"""Opens a Core ML package on disk."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from remodeler.backends.coreml.boundary import coreml_signature
from remodeler.backends.reader import NoRuntime, all_embedded
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.patches import silenced
from remodeler.schema.signature_file import CONTRACT_KEY
from remodeler.targets.coreml_platform import Platform
from remodeler.verification.subjects import Artifact, Runtime

with silenced():  # away from macOS, it warns of each native library that it lacks
    import coremltools as ct

    from remodeler.backends.coreml import package, stand_in
    from remodeler.backends.coreml.adapter import as_planned


def read_contract(path: Path) -> SubnetSignature | None:
    return next(iter(read_contracts(path)), None)


def read_contracts(path: Path) -> list[SubnetSignature]:
    """One for each function."""
    text = _spec(path).description.metadata.userDefined.get(CONTRACT_KEY)
    return all_embedded(text, path)


def open_artifact(path: Path, due: SubnetSignature) -> Artifact:
    spec = _spec(path)
    releases = {each.value: int(each.name[3:]) for each in ct.target if each.name[:3] == "iOS"}
    ios = releases[min(max(spec.specificationVersion, min(releases)), max(releases))]
    where = Platform(spec.HasField("mlProgram"), ios)
    contract = coreml_signature(due, where)

    obstacle = package.why_it_cannot_run(where)

    def load() -> Runtime:
        package.hold_to_contract(path, contract)
        if obstacle is None:
            return as_planned(package.apple_runtime(path, contract), contract, due)
        not_run = f"Apple's runtime was not run, since {obstacle}"
        if not where.is_program:
            raise NoRuntime(f"{not_run}, and only it can run a neuralnetwork")
        program = stand_in.saved_program(path, contract)
        if program.lacking:
            raise NoRuntime(f"{not_run}, and {stand_in.gap_in(program)}")
        return as_planned(stand_in.evaluated(program, contract), contract, due)

    precision = "float16" if _computes_in_float16(spec) else "float32"
    record = partial(stand_in.recorded, path, contract, due) if where.is_program else None
    artifact = Artifact(load, signature=contract, precision=precision, record=record)
    if obstacle is None:
        return replace(artifact, runtime=package.RUNTIME)
    doubt = stand_in.not_run(obstacle, stand_in.SAVED)
    precision = stand_in.precision_of(precision)
    return replace(artifact, precision=precision, stand_in=stand_in.SAVED, doubts=[doubt])


def _spec(path: Path) -> Any:
    # coremltools would make a package of any folder that it is asked to open.
    if not (path / "Manifest.json").is_file():
        raise RemodelerError(f"{path} is not a whole Core ML package: it has no Manifest.json")
    try:
        return ct.utils.load_spec(str(path))
    except Exception as error:
        raise RemodelerError(f"{path} is not a whole Core ML package: {cause_of(error)}") from error


def _computes_in_float16(spec: Any) -> bool:
    return any(
        value.type.tensorType.dataType == ct.proto.MIL_pb2.FLOAT16
        for function in spec.mlProgram.functions.values()
        for block in function.block_specializations.values()
        for operation in block.operations
        for value in operation.outputs
    )
