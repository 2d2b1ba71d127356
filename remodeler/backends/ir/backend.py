"""Exports to the IR, by each route that leads to an ONNX graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.ir.reader import open_artifact
from remodeler.backends.lowered import lowered_routes
from remodeler.ir.conversion import Conversion, convert
from remodeler.ir.file.writer import write_model
from remodeler.ir.passes import PASSES
from remodeler.ir.passes.pipeline import PassReport
from remodeler.model.plan import SubnetPlan
from remodeler.targets.options import IrOptions
from remodeler.verification.subjects import Artifact, Source


def routes(source: Source, plan: SubnetPlan, options: IrOptions) -> Iterator[Route]:
    skip = PASSES if "all" in options.skip_passes else options.skip_passes
    return lowered_routes(source, plan, partial(convert, skip=skip), _write)


def _write(conversion: Conversion, path: Path) -> Artifact:
    model, reports = conversion
    write_model(model, path)
    return replace(open_artifact(path, model.contract), notes=list(_summary(reports)))


def _summary(reports: Sequence[PassReport]) -> Iterator[str]:
    if not reports:
        return
    yield f"{reports[0].nodes_before} nodes were lowered, and {reports[-1].nodes_after} are left"
    idle = []
    for name in dict.fromkeys(report.name for report in reports):
        runs = [report for report in reports if report.name == name]
        growth = sum(run.nodes_after - run.nodes_before for run in runs)
        if changes := sum(run.changes for run in runs):
            yield f"{name}: {runs[0].action}: {changes} ({growth:+} nodes)"
        else:
            idle.append(name)
    if idle:
        yield f"nothing to do for {', '.join(idle)}"
