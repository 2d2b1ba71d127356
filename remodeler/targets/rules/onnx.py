"""ONNX holds any shape, so only a type can stand in its way."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic
from remodeler.targets.options import Options
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary


def rules(boundary: Boundary, options: Options) -> Iterator[Diagnostic]:
    used = {port.dtype for port in boundary.ports("dtype") if port.dtype}
    real = [dtype for dtype in used if not dtype.startswith("complex")]
    return common.unsupported_dtype(boundary, runtime="onnxruntime", dtypes=real)
