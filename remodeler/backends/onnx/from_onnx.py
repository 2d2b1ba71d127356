"""Exports an ONNX file to another by editing its graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.onnx.final_edits import finish
from remodeler.backends.onnx.runtime import RUNTIME, checker_fault, invalidity, load
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.onnxgraph.file.initializers import freeze_initializers
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.onnxgraph.sinking.edits import sink_edits
from remodeler.providers.onnx.source import OnnxSource
from remodeler.targets.options import OnnxOptions
from remodeler.verification.subjects import Artifact


def onnx_routes(source: OnnxSource, plan: SubnetPlan, options: OnnxOptions) -> Iterator[Route]:
    fold = options.fold

    def write(path: Path, inner_shapes: bool, folds: bool = fold) -> Artifact:
        def check() -> list[str]:
            if (fault := checker_fault(path)) is None:
                return []
            if checker_fault(source.path):
                return [f"onnx.checker refuses it, as it does the source: {fault}"]
            # With no inner shapes, only the boundary's are in dispute, and runs have shown those.
            if not inner_shapes and "[ShapeInferenceError]" in fault and "[TypeInfer" not in fault:
                return [f"onnx.checker's full check infers other shapes than runs give: {fault}"]
            raise VerificationError(f"onnx.checker refuses it: {fault}")

        def raise_opset(model: ModelProto) -> None:
            """First, since the registry may need ops that the file's own opset lacks."""
            if options.opset and options.opset > (opset_of(model) or options.opset):
                from remodeler.backends.onnx.opset_change import change_opset

                change_opset(model, options.opset)

        def edit(model: ModelProto) -> None:
            if options.freeze_initializers:
                freeze_initializers(model)
            if folds:
                sink_edits(model, plan)
            notes.extend(finish(model, plan.final, fold=folds, opset=options.opset))

        notes = []
        if fold and not folds:
            notes.append("the graph was not folded, since that did not verify")
        source.remodeled(plan).save(path, inner_shapes=inner_shapes, prepare=raise_opset, edit=edit)
        return Artifact(
            lambda: load(path, plan.final),
            [*source.notes, *notes],
            verify_more=check,
            format_fault=lambda: invalidity(path),
            runtime=RUNTIME,
            onnx_file=path,
            advice=source.likely_fault,
        )

    full = Route("a graph edit", partial(write, inner_shapes=True))
    # Our shapes follow onnxruntime, and in a few corners ONNX's own inference disputes them.
    bare = Route("a graph edit that leaves inner shapes out", partial(write, inner_shapes=False))
    yield from (full, bare) if source.gets_inner_shapes else (bare, full)
    if fold:
        yield Route("a graph edit with no folding", partial(write, inner_shapes=False, folds=False))
