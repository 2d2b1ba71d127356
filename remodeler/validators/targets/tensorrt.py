"""TensorRT builds an engine for a bounded range of shapes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.signature import symbols_in
from remodeler.model.spelling import listing, quoted
from remodeler.validators.subject import Subject
from remodeler.validators.targets import common
from remodeler.validators.targets.boundary import boundary_of
from remodeler.validators.validate import Rule

_DTYPES = (
    *("float32", "float16", "bfloat16", "float8_e4m3fn", "float4_e2m1fn"),
    *("int64", "int32", "int8", "uint8", "int4", "bool"),
)
# trtexec splits at every comma and drops every single quote, and has no escape for either.
UNSPELLABLE = ",'"


def rules() -> Iterator[Rule]:
    yield partial(common.unbounded_size, runtime="TensorRT")
    yield partial(common.unknown_size, runtime="TensorRT")
    yield partial(common.unsupported_rank, runtime="TensorRT", most=8)
    # onnxruntime's provider leaves what TensorRT cannot take to another.
    yield partial(common.unsupported_dtype, runtime="TensorRT", dtypes=_DTYPES, is_fatal=False)
    yield unspellable_name


def unspellable_name(subject: Subject) -> Iterator[Diagnostic]:
    boundary = boundary_of(subject)
    for port in boundary.ports("rename") if boundary.is_sure(()) else ():
        marks = [mark for mark in UNSPELLABLE if mark in port.name]
        if marks and port.side == "inputs" and symbols_in([port.shape or ()]):
            message = (
                f"trtexec cannot be given the shapes of {quoted(port.name)}: "
                f"its flags have no way to spell {listing(marks)}"
            )
            help = "give the input a plainer name with `rename`"
            yield error("unspellable-name", boundary.path(port, "rename"), message, help)
