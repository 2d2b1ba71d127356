"""Exports a wrapped module by either of torch's ONNX exporters, as each has its own faults."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir
import torch

from remodeler.appliers.pytorch.module import RemodeledModule
from remodeler.backends.backend import Route
from remodeler.backends.blame import blaming
from remodeler.backends.onnx.boundary import placeholders, save_with_boundary, scopes_in
from remodeler.backends.onnx.opsets import hold_to_opset, naming_newer_ops
from remodeler.backends.onnx.runtime import RUNTIME, load
from remodeler.backends.onnx.size_arithmetic import size_translations
from remodeler.backends.onnx.small_chances import write_out_sigmoids
from remodeler.backends.respelling.table import Converter, respelt
from remodeler.backends.trace_inputs import copies, tracing_example, varying_axes
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.dims import symbols_of
from remodeler.model.errors import Edit, VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.providers.pytorch.calls import exporting, has_torchscript
from remodeler.providers.pytorch.source import TorchSource
from remodeler.torch_internals import (
    exact_onnx_optimizer,
    lean_onnx_exporter,
    no_graph_dump,
    plain_size_algebra,
)
from remodeler.verification.subjects import Artifact

OPSET = 18  # also the oldest that torch.export's exporter writes without converting


def torch_routes(
    source: TorchSource,
    plan: SubnetPlan,
    opset: int | None = None,
    example: Sequence[torch.Tensor] = (),
) -> Iterator[Route]:
    job = _Job(source, plan, tuple(example) or tracing_example(source, plan), opset or OPSET)
    routes = [Route("torch.export", job.by_torch_export), Route("TorchScript", job.by_torchscript)]
    # torch.export has frozen an LSTM's length while it still declared the axis dynamic.
    is_recurrent = any(isinstance(each, torch.nn.RNNBase) for each in source.module.modules())
    yield from reversed(routes) if is_recurrent or job.opset < OPSET else routes


class _Job:
    def __init__(
        self, source: TorchSource, plan: SubnetPlan, example: tuple[torch.Tensor, ...], opset: int
    ) -> None:
        self.source, self.plan, self.example, self.opset = source, plan, example, opset
        self.module: RemodeledModule = source.traceable(plan)
        self.dynamic = varying_axes(plan)
        self.inputs, self.outputs = placeholders(plan.final)

    def by_torch_export(self, path: Path) -> Artifact:
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in self.dynamic)
        with (
            exporting(self.module),
            plain_size_algebra(),
            lean_onnx_exporter(),
            exact_onnx_optimizer(),
            respelt(self.module, Converter.ONNX_BY_EXPORT),
            blaming("ONNX", self.plan.final),
        ):
            program = torch.onnx.export(
                self.module,
                copies(self.example),
                dynamic_shapes=shapes if any(shapes) else None,
                input_names=self.inputs,
                output_names=self.outputs,
                opset_version=self.opset,
                dynamo=True,
                custom_translation_table=size_translations(),
                verbose=False,
            )
        assert program is not None
        self._refuse_frozen(program.model)
        if self.opset != OPSET:
            hold_to_opset(program.model, self.opset)
        write_out_sigmoids(program.model.graph)
        scopes = scopes_in(program.model)
        save_with_boundary(program.model, self.plan.final, path)
        return replace(self._artifact(path), scopes=scopes)

    def _refuse_frozen(self, model: onnx_ir.Model) -> None:
        final = self.plan.final
        sizes = Contract(final).read([tensor.shape for tensor in self.example])
        if pins := {
            name: sizes[name]
            for tensor, axes, value in zip(
                final.inputs, self.dynamic, model.graph.inputs, strict=True
            )
            for axis in axes
            if value.shape is not None and isinstance(value.shape[axis], int)
            for name in sorted(symbols_of(tensor.shape[axis]))
        }:
            pin = Edit("eval_symbols", pins, final.name)
            raise VerificationError(f"it is frozen at {sizes_text(pins)}", to_try=[pin])

    def by_torchscript(self, path: Path) -> Artifact:
        axes = {
            n: {i: f"{n}_{i}" for i in each}
            for n, each in zip(self.inputs, self.dynamic, strict=True)
        }
        # Past 2 GB this exporter scatters its weights over the folder.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "draft.onnx")
            with (
                exporting(self.module),
                no_graph_dump(),
                blaming("ONNX", self.plan.final),
                naming_newer_ops(),
                respelt(self.module, Converter.ONNX_BY_SCRIPT),
            ):
                torch.onnx.export(
                    self._traceable(),
                    copies(self.example),
                    str(draft),
                    dynamic_axes=axes,
                    input_names=self.inputs,
                    output_names=self.outputs,
                    opset_version=self.opset,
                    dynamo=False,
                )
            model = onnx_ir.load(draft)
            write_out_sigmoids(model.graph)
            save_with_boundary(model, self.plan.final, path)
        return self._artifact(path)

    def _artifact(self, path: Path) -> Artifact:
        return Artifact(lambda: load(path, self.plan.final), runtime=RUNTIME, onnx_file=path)

    def _traceable(self) -> Any:
        """The exporter's own tracer cannot enter a module that is TorchScript already."""
        if not has_torchscript(self.module):
            return self.module
        return torch.jit.trace(self.module, copies(self.example), check_trace=False)  # type: ignore[no-untyped-call]
