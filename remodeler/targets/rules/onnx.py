"""ONNX holds any shape, so only a type or a bundle can stand in its way."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic
from remodeler.targets.options import OnnxOptions
from remodeler.targets.rules import bundle, common
from remodeler.targets.rules.boundary import Boundary


def rules(boundary: Boundary, options: OnnxOptions) -> Iterator[Diagnostic]:
    used = {port.dtype for port in boundary.ports("dtype") if port.dtype}
    real = [dtype for dtype in used if not dtype.startswith("complex")]
    yield from common.unsupported_dtype(boundary, runtime="onnxruntime", dtypes=real)
    if options.bundle:
        yield from bundle.rules(boundary)
