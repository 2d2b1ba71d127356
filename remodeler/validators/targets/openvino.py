"""OpenVINO takes bounded and unbounded dims alike, so only a type can stand in its way."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from remodeler.model.dtypes import CASTABLE
from remodeler.validators.targets import common
from remodeler.validators.validate import Rule

_DTYPES = (
    *CASTABLE,
    *("int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"),
    *("object", "str", "string"),
)


def rules() -> Iterator[Rule]:
    yield partial(common.unsupported_dtype, runtime="OpenVINO", dtypes=_DTYPES)
