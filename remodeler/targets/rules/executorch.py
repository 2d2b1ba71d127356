"""ExecuTorch plans all its memory when it is exported, for the greatest sizes."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic
from remodeler.model.dtypes import FLOATS
from remodeler.targets.options import Options
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary

_DTYPES = (*FLOATS, "bool", "uint8", "int8", "int16", "int32", "int64")


def rules(boundary: Boundary, options: Options) -> Iterator[Diagnostic]:
    yield from common.unsupported_dtype(boundary, runtime="ExecuTorch", dtypes=_DTYPES)
    yield from common.unknown_size(boundary, runtime="ExecuTorch")
    yield from common.unbounded_size(boundary, runtime="ExecuTorch")
