"""An ONNX file to another, by an edit of its graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.onnx.runtime import RUNTIME, checker_fault, load
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan
from remodeler.providers.onnx.source import OnnxSource
from remodeler.verification.subjects import Artifact


def onnx_routes(source: OnnxSource, plan: SubnetPlan) -> Iterator[Route]:
    def write(path: Path, inner_shapes: bool) -> Artifact:
        def check() -> list[str]:
            fault = checker_fault(path)
            if fault and checker_fault(source.path) is None:
                raise VerificationError(f"onnx.checker refuses it: {fault}")
            return [f"onnx.checker refuses it, as it does the source: {fault}"] if fault else []

        source.remodeled(plan).save(path, inner_shapes=inner_shapes)
        return Artifact(lambda: load(path, plan.final), verify_more=check, runtime=RUNTIME)

    yield Route("a graph edit", partial(write, inner_shapes=True))
    # Our shapes follow onnxruntime, and in a few corners ONNX's own inference disputes them.
    yield Route("a graph edit that leaves inner shapes out", partial(write, inner_shapes=False))
