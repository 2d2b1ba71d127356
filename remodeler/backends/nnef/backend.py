"""Exports to NNEF, by each route that leads to the IR."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.lowered import lowered_routes
from remodeler.backends.nnef.archive import write_archive
from remodeler.backends.nnef.document import compose
from remodeler.backends.nnef.inner_values import record_of_archive
from remodeler.backends.nnef.lookahead import whole_sequence_nodes
from remodeler.backends.nnef.ops.users import lowering_rules
from remodeler.backends.nnef.runtime import RUNTIME, Tract, load
from remodeler.backends.nnef.streaming import verify_stream
from remodeler.ir.conversion import Conversion, convert
from remodeler.ir.lowering.errors import UnsupportedOps
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.targets.options import NnefOptions, Pulse
from remodeler.verification.subjects import Artifact, Source

# NNEF has its channels first, and tract fuses activations by itself.
_SKIPPED_PASSES = ("layout", "activation_fusion")


def routes(source: Source, plan: SubnetPlan, options: NnefOptions) -> Iterator[Route]:
    pulse = None if options.pulse is None else Pulse.parse(options.pulse)
    write = partial(_write, source, plan, pulse)
    return lowered_routes(source, plan, to_ir, write)


def to_ir(path: Path, contract: SubnetSignature | None = None) -> Conversion:
    try:
        return convert(path, contract, skip=_SKIPPED_PASSES, rules=lowering_rules())
    except UnsupportedOps as error:
        error.args = (f"{error}\n  `remodeler.nnef_op` can supply an op",)
        raise


def _write(
    source: Source, plan: SubnetPlan, pulse: Pulse | None, conversion: Conversion, path: Path
) -> Artifact:
    document = compose(conversion.model, pulse.symbol if pulse else None)
    write_archive(document, path)
    contract, tract = document.contract, cache(Tract)
    renamed = [
        f"{quoted(tensor.name)} is {quoted(tensor.artifact_name)} in the archive"
        for tensor in (*contract.inputs, *contract.outputs)
        if tensor.artifact_name
    ]

    obstacles = whole_sequence_nodes(conversion.model.graph, pulse.symbol) if pulse else []

    def stream() -> list[str]:
        if pulse is None:
            return []
        if pulse.symbol not in contract.input_symbols:
            return [f"it has no {pulse.symbol}, and was not pulsed"]
        return verify_stream(tract(), path, plan, source, pulse, obstacles)

    notes = [*renamed, *document.notes]
    return Artifact(
        lambda: load(tract(), path, contract),
        notes,
        contract,
        stream,
        runtime=RUNTIME,
        record=partial(record_of_archive, path),
    )
