"""NNEF, as tract reads it: a dim is a size or a symbol, and a symbol takes any size."""

from __future__ import annotations

import re
from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic, error, warning
from remodeler.model.dtypes import CASTABLE
from remodeler.model.signature import symbols_in
from remodeler.model.spelling import quoted
from remodeler.targets.options import NnefOptions
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary
from remodeler.validators.extensions import malformed

_DTYPES = tuple(dtype for dtype in CASTABLE if dtype != "bfloat16")
# A `#` would turn the `;` into a comment, and so take the next statement into this one.
_EXTENSION = re.compile(r"[A-Za-z_][^;#]*")


def rules(boundary: Boundary, options: NnefOptions) -> Iterator[Diagnostic]:
    yield from common.unsupported_dtype(boundary, runtime="tract", dtypes=_DTYPES)
    yield from common.no_suppression(boundary, runtime="NNEF")
    yield from kept_aspect(boundary)
    yield from unspellable_extension(boundary)
    yield from unenforced_enumeration(boundary)


def kept_aspect(boundary: Boundary) -> Iterator[Diagnostic]:
    """To keep an aspect, one symbol is divided by another, and tract fails on such a size."""
    for port in boundary.ports("resize"):
        resize = port.tensor.resize
        if resize and resize.fit != "stretch":
            frame = map(boundary.limits.simplified, boundary.scope.frames[port.raw_name])
            if (names := symbols_in([tuple(frame)])) and boundary.is_sure(names):
                message = f"tract cannot `{resize.fit}` a frame of any size"
                help = "give the camera's own `sizes`, or write `fit: stretch`"
                yield error("unsupported-key", boundary.path(port, "resize"), message, help)


def extension_fault(text: str) -> str | None:
    if _EXTENSION.fullmatch(text.strip()) and text.replace("\t", " ").isprintable():
        return None
    return (
        f"the extension {quoted(text)} cannot stand in an NNEF header: it must begin "
        "with a name, and hold no `#`, `;` or control character"
    )


def unspellable_extension(boundary: Boundary) -> Iterator[Diagnostic]:
    scope = boundary.scope
    for i, text in enumerate(boundary.limits.extensions):
        if (fault := extension_fault(text)) and not malformed(text):
            help = "write a comment outside the quotes"
            yield error("unspellable-name", scope.path("extensions", i), fault, help)


def unenforced_enumeration(boundary: Boundary) -> Iterator[Diagnostic]:
    for name, sizes in boundary.contract.ranges.items():
        if len(set(sizes.values or ())) > 1 and boundary.is_sure([name]):
            message = (
                f"{quoted(name)} of {quoted(boundary.scope.name)} is {sizes}, "
                "but NNEF cannot list sizes, and tract will take any other too"
            )
            help = "have the caller keep to `contract.json`, or pin it with `eval_symbols`"
            path = boundary.symbol_path(name)
            yield warning("unenforced-sizes", path, message, help, on_key=True)
