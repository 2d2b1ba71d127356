"""TensorRT builds an engine for a bounded range of shapes."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.signature import symbols_in
from remodeler.model.spelling import listing, quoted
from remodeler.targets.options import Options
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary

_DTYPES = (
    *("float32", "float16", "bfloat16", "float8_e4m3fn", "float4_e2m1fn"),
    *("int64", "int32", "int8", "uint8", "int4", "bool"),
)
# trtexec splits at every comma and drops every single quote, and has no escape for either.
UNSPELLABLE = ",'"


def rules(boundary: Boundary, options: Options) -> Iterator[Diagnostic]:
    yield from common.unbounded_size(boundary, runtime="TensorRT")
    yield from common.unknown_size(boundary, runtime="TensorRT")
    yield from common.unsupported_rank(boundary, runtime="TensorRT", most=8)
    # onnxruntime's provider leaves what TensorRT cannot take to another.
    yield from common.unsupported_dtype(
        boundary, runtime="TensorRT", dtypes=_DTYPES, is_fatal=False
    )
    yield from unspellable_name(boundary)


def unspellable_name(boundary: Boundary) -> Iterator[Diagnostic]:
    if not boundary.is_sure(()):
        return
    for port in boundary.ports("rename"):
        marks = [mark for mark in UNSPELLABLE if mark in port.name]
        if marks and port.side == "inputs" and symbols_in([port.shape or ()]):
            message = (
                f"trtexec cannot be given the shapes of {quoted(port.name)}: "
                f"its flags have no way to spell {listing(marks)}"
            )
            help = "give the input a plainer name with `rename`"
            yield error("unspellable-name", boundary.path(port, "rename"), message, help)
