"""An ONNX file to another, by an edit of its graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.onnx.finishing import finish
from remodeler.backends.onnx.runtime import RUNTIME, checker_fault, load
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.onnxfile.protos import ModelProto
from remodeler.providers.onnx.source import OnnxSource
from remodeler.verification.subjects import Artifact


def onnx_routes(source: OnnxSource, plan: SubnetPlan, *, fold: bool) -> Iterator[Route]:
    def write(path: Path, inner_shapes: bool, folds: bool = fold) -> Artifact:
        def check() -> list[str]:
            fault = checker_fault(path)
            if fault and checker_fault(source.path) is None:
                raise VerificationError(f"onnx.checker refuses it: {fault}")
            return [f"onnx.checker refuses it, as it does the source: {fault}"] if fault else []

        def edit(model: ModelProto) -> None:
            notes.extend(finish(model, plan.final, fold=folds))

        notes = ["the graph was not folded, since that did not verify"] * (fold and not folds)
        source.remodeled(plan).save(path, inner_shapes=inner_shapes, edit=edit)
        return Artifact(lambda: load(path, plan.final), notes, verify_more=check, runtime=RUNTIME)

    yield Route("a graph edit", partial(write, inner_shapes=True))
    # Our shapes follow onnxruntime, and in a few corners ONNX's own inference disputes them.
    yield Route("a graph edit that leaves inner shapes out", partial(write, inner_shapes=False))
    if fold:
        yield Route("a graph edit with no folding", partial(write, inner_shapes=False, folds=False))
