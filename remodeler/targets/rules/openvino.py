"""OpenVINO takes bounded and unbounded dims alike, so only a type can stand in its way."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic
from remodeler.model.dtypes import CASTABLE
from remodeler.targets.options import Options
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary

_DTYPES = (
    *CASTABLE,
    *("int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"),
    *("object", "str", "string"),
)


def rules(boundary: Boundary, options: Options) -> Iterator[Diagnostic]:
    yield from common.unsupported_dtype(boundary, runtime="OpenVINO", dtypes=_DTYPES)
