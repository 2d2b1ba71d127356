"""Saves the traced program, with the contract's sizes in place of the trace's own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch.export import ExportedProgram

from remodeler.backends.backend import Route
from remodeler.backends.blame import blaming
from remodeler.backends.pt2.example import made_up_example
from remodeler.backends.pt2.reader import open_trusted
from remodeler.backends.pt2.rounding import round_by_truncating
from remodeler.backends.pt2.sizes import state_sizes
from remodeler.backends.respelling.table import Converter, respelt
from remodeler.backends.trace_inputs import copies, sizes_past_one, tracing_example, varying_axes
from remodeler.contracts.contract import Contract
from remodeler.dims import Sizes
from remodeler.model.plan import SubnetPlan
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import exporting
from remodeler.providers.pytorch.safe_loading import HoldsCode, screen
from remodeler.providers.pytorch.source import TorchSource
from remodeler.schema.signature_file import CONTRACT_KEY, signatures_text
from remodeler.targets.options import Options
from remodeler.torch_internals import recurrence_as_loops
from remodeler.verification.subjects import Artifact

_PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


def routes(source: TorchSource, plan: SubnetPlan, options: Options) -> Iterator[Route]:
    yield Route("torch.export", partial(_write, source, plan, sizes_past_one(source, plan)))


def _write(source: TorchSource, plan: SubnetPlan, sizes: Sizes, path: Path) -> Artifact:
    module, example = source.traceable(plan), tracing_example(source, plan, sizes)
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in varying_axes(plan))
    with (
        exporting(module),
        recurrence_as_loops(),
        respelt(module, Converter.PT2),
        blaming("pt2", plan.final),
    ):
        program = torch.export.export(
            module, copies(example), dynamic_shapes=shapes if any(shapes) else None
        )
    round_by_truncating(program)
    state_sizes(program, Contract(plan.final))
    _forget_source_lines(program)
    program.example_inputs = made_up_example(source, plan, sizes, example), {}
    # Each key names a member of the archive. The contract holds them all.
    metadata = plan.final.artifact_metadata
    files = {key: text for key, text in metadata.items() if _PLAIN_NAME.fullmatch(key)}
    files[CONTRACT_KEY] = signatures_text([plan.final])
    with silenced():
        torch.export.save(program, path, extra_files=files)
    return replace(open_trusted(path, plan.final), notes=_notes_on_trust(path))


def _notes_on_trust(path: Path) -> list[str]:
    try:
        with silenced(), path.open("rb") as stream:
            screen(stream)
    except HoldsCode as part:
        return [f"it holds {part}, so commands will open it only with `--trust`"]
    return []


def _forget_source_lines(program: ExportedProgram) -> None:
    """They would ship the user's paths and code."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)
