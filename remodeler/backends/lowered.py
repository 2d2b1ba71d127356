"""Provides the export routes of the formats that are written from the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from remodeler.backends.backend import Route, release_mapped_files
from remodeler.backends.onnx import backend as onnx_backend
from remodeler.ir.conversion import Conversion
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature
from remodeler.model.steps import Resize
from remodeler.targets.options import OnnxOptions
from remodeler.verification.subjects import Artifact, Source


def lowered_routes(
    source: Source,
    plan: SubnetPlan,
    convert: Callable[[Path, SubnetSignature], Conversion],
    write: Callable[[Conversion, Path], Artifact],
) -> Iterator[Route]:
    """One for each route to an ONNX graph. The weights stay mapped only until `write` returns."""

    def follow(route: Route, path: Path) -> Artifact:
        # Beside the result, since the system's temporary folder may be too small for the weights.
        with TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as folder:
            graph = Path(folder, "model.onnx")
            draft = route.write(graph)
            artifact = write(convert(graph, draft.signature or plan.final), path)
            release_mapped_files()
        signature = artifact.signature or draft.signature
        return replace(
            artifact,
            notes=[*draft.notes, *artifact.notes],
            signature=signature,
            scopes=draft.scopes,
        )

    for route in onnx_backend.routes(
        source, _resizing_statically(plan), OnnxOptions(fold=False)
    ):  # the IR folds
        yield Route(route.name, partial(follow, route))


def _resizing_statically(plan: SubnetPlan) -> SubnetPlan:
    """The IR stores each shape as a formula, and those of a frame's scaled size grow too long."""
    inputs = []
    for own in plan.inputs:
        steps = (replace(s, is_static=True) if isinstance(s, Resize) else s for s in own.steps)
        inputs.append(own.model_copy(update={"steps": tuple(steps)}))
    return plan.model_copy(update={"inputs": tuple(inputs)})
