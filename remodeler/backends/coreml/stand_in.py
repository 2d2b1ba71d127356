"""Runs a package where Apple's runtime is missing, and says what that leaves unchecked."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import coremltools as ct
from coremltools.converters.mil.backend.mil.load import MILProtoExporter

from remodeler.appliers.examples import Array
from remodeler.backends.coreml import package
from remodeler.backends.coreml.adapter import program_inputs
from remodeler.backends.coreml.mil.constants import WEIGHTS
from remodeler.backends.coreml.mil.program import Program
from remodeler.backends.reader import NOT_RUN
from remodeler.model.errors import RemodelerError
from remodeler.model.report import Doubt
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.providers.inner_values import Record
from remodeler.verification.comparison import ROUNDED_BY_EACH_OP
from remodeler.verification.subjects import Runtime

SAVED = "its ML program"


def saved_program(path: Path, signature: SubnetSignature) -> Program:
    spec = ct.utils.load_spec(str(path))
    name = package.function_name(signature) if spec.description.functions else "main"
    return Program(spec.mlProgram.functions[name], path / WEIGHTS)


def program_behind(network: Any) -> Program:
    """A `neuralnetwork` holds none, so this is the one that coremltools made its layers from."""
    with TemporaryDirectory() as folder:
        exporter = MILProtoExporter(network._mil_program, folder, ct.target.iOS15.value)
        program = exporter.export()
        del exporter  # which closes its weight file
        return Program(program.functions["main"], Path(folder))


def evaluated(program: Program, signature: SubnetSignature, rest: Runtime | None = None) -> Runtime:
    """`rest` gives the outputs that the program is lacking."""

    def run(arrays: Sequence[Array]) -> list[Array]:
        found = program.predict({t.name: a for t, a in zip(signature.inputs, arrays, strict=True)})
        if program.lacking and rest:
            names = (tensor.name for tensor in signature.outputs)
            found = dict(zip(names, rest(arrays), strict=True)) | found
        return [found[tensor.name] for tensor in signature.outputs]

    return run


def recorded(
    path: Path, outer: SubnetSignature, final: SubnetSignature, arrays: Sequence[Array]
) -> Record:
    """Apple's runtime shows no inner tensors, so on macOS too the ML program is run in NumPy."""
    program, names = saved_program(path, outer), (tensor.name for tensor in outer.inputs)
    if program.lacking:
        raise RemodelerError(gap_in(program))
    return program.record(dict(zip(names, program_inputs(arrays, outer, final), strict=True)))


def precision_of(declared: str) -> str:
    return ROUNDED_BY_EACH_OP if declared == "float16" else declared


def not_run(obstacle: str, instead: str) -> Doubt:
    message = f"Apple's runtime was not run, since {obstacle}: {instead} was computed in NumPy"
    return Doubt(code=NOT_RUN, message=message)


def gap_in(program: Program) -> str:
    ops = sorted({op for own in program.lacking.values() for op in own})
    return (
        f"the package's numbers for {listing(program.lacking)} were not computed, since "
        f"{listing(ops)} can only be run on macOS"
    )
