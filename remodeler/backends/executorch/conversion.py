"""Traces the remodelled module, and writes the lowered program with its contract."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch.export import ExportedProgram

from remodeler.backends.blame import blaming
from remodeler.backends.executorch.inner_values import record_of_program
from remodeler.backends.executorch.lowering import lowered
from remodeler.backends.executorch.packing import pack
from remodeler.backends.executorch.reader import open_artifact
from remodeler.backends.mobile.wrapper import Traceable, traceable
from remodeler.backends.pt2.sizes import refuse_frozen
from remodeler.backends.respelling.table import Converter, respelt
from remodeler.backends.trace_inputs import copies
from remodeler.contracts.contract import Contract
from remodeler.model.plan import SubnetPlan
from remodeler.providers.pytorch.calls import exporting
from remodeler.providers.pytorch.source import TorchSource
from remodeler.verification.subjects import Artifact


def convert(source: TorchSource, plan: SubnetPlan, path: Path) -> Artifact:
    wrapper = traceable(source, plan)
    program = traced(wrapper, plan)
    with exporting(wrapper.module):
        return replace(written(program, plan, path), record=partial(record_of_program, program))


def traced(wrapper: Traceable, plan: SubnetPlan) -> ExportedProgram:
    module, example, shapes = wrapper
    with exporting(module), respelt(module, Converter.EXECUTORCH):
        program = torch.export.export(module, copies(example), dynamic_shapes=shapes)
    refuse_frozen(program, Contract(plan.final))
    return program


def written(
    program: ExportedProgram, plan: SubnetPlan, path: Path, *, is_quantized: bool = False
) -> Artifact:
    with blaming("ExecuTorch", plan.final):
        file, note = lowered(program, is_quantized=is_quantized)
    with path.open("wb") as stream:
        file.write_to_file(stream)
    del file
    pack([(path, plan.final)], path)
    return replace(open_artifact(path, plan.final), delegation=note)
