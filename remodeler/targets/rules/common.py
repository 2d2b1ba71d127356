"""The rules that several targets share. Each is bound to a runtime's name and its limits."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import inf

from remodeler.model.diagnostic import Diagnostic, error, warning
from remodeler.model.dtypes import CASTABLE, FLOATS
from remodeler.model.spelling import quoted
from remodeler.targets.rules.boundary import Boundary, Port


def unbounded_size(
    boundary: Boundary, *, runtime: str, otherwise: str = ""
) -> Iterator[Diagnostic]:
    subnet = quoted(boundary.scope.name)
    for name, sizes in boundary.contract.ranges.items():
        if sizes.greatest == inf and boundary.is_sure([name]):
            message = f"{quoted(name)} of {subnet} has no maximum, which {runtime} needs"
            help = f"{how_to_bound(boundary, name)}, or collapse or pin it{otherwise}"
            yield error("unbounded-size", boundary.symbol_path(name), message, help, on_key=True)


def how_to_bound(boundary: Boundary, name: str) -> str:
    if boundary.symbol_path(name)[1:-1] == ("symbols",):
        return "add `max: N` to its range"
    return f"write {quoted(f'{name}: {{max: N}}')} under `symbols`"


def unknown_size(boundary: Boundary, *, runtime: str) -> Iterator[Diagnostic]:
    if not boundary.is_sure(()):
        return
    for port in boundary.ports("original_shape"):
        if port.side == "inputs" and port.shape and None in port.shape:
            message = (
                f"axis {port.shape.index(None)} of {boundary.label(port)} has neither a size nor "
                f"a symbol, so {runtime} can be told no range for it"
            )
            help = "give the axis a symbol in the model, and run `remodeler lock MODEL`"
            yield error("unbounded-size", boundary.path(port, "original_shape"), message, help)


def unsupported_dtype(
    boundary: Boundary, *, runtime: str, dtypes: Collection[str], is_fatal: bool = True
) -> Iterator[Diagnostic]:
    for port in boundary.ports("dtype"):
        if port.dtype is not None and port.dtype not in dtypes:
            message = f"{boundary.label(port)} is {port.dtype}, a type that {runtime} does not have"
            path, help = boundary.path(port, "dtype"), _other_dtype(port, dtypes)
            if is_fatal:
                yield error("unsupported-dtype", path, message, help)
            else:
                yield warning("doubtful-dtype", path, message, help)


def no_suppression(boundary: Boundary, *, runtime: str) -> Iterator[Diagnostic]:
    scope = boundary.scope
    if scope.rules.detections and scope.rules.detections.iou is not None:
        message = f"{runtime} has no op that suppresses boxes, which `iou` of `detections` needs"
        help = "leave `iou` out, and suppress among the best `limit` boxes in the caller"
        yield error("unsupported-key", scope.path("detections", "iou"), message, help, on_key=True)


def _other_dtype(port: Port, dtypes: Collection[str]) -> str:
    if port.dtype in CASTABLE:
        wide = "int64" if "int64" in dtypes else "int32"
        return f"write `dtype: {'float32' if port.dtype in FLOATS else wide}` for it"
    if not (port.dtype or "").startswith("complex"):
        is_output = port.side == "outputs"
        return "leave it out of `outputs_keep`" if is_output else "have the model take numbers"
    if port.side == "outputs":
        return "leave it out of `outputs_keep`, or have the model give `torch.view_as_real` of it"
    return "have the model take real numbers"


def unsupported_rank(boundary: Boundary, *, runtime: str, most: int) -> Iterator[Diagnostic]:
    for port in boundary.ports("collapse_dims"):
        if port.shape and len(port.shape) > most:
            message = (
                f"{boundary.label(port)} has {len(port.shape)} axes, and {runtime} allows {most}"
            )
            help = "drop an axis with `collapse_dims`, or merge two in the model"
            yield error("unsupported-shape", boundary.path(port, "collapse_dims"), message, help)


def unfit_file_names(subnets: Sequence[str]) -> Iterator[Diagnostic]:
    """An artifact is named for its subnet."""
    seen: dict[str, str] = {}
    for name in subnets:
        help = "give the variant, or the subnet in the model's factory, a plainer name"
        if not name.isprintable() or "/" in name or "\\" in name:
            message = f"subnet {quoted(name)} cannot name a file"
            yield error("unspellable-name", (name,), message, help, on_key=True)
        elif (twin := seen.setdefault(name.lower(), name)) != name:
            message = f"{quoted(twin)} and {quoted(name)} are one file name on many systems"
            yield error("unspellable-name", (name,), message, help, on_key=True)
