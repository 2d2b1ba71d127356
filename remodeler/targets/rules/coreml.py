"""Core ML gives a model either a range for each axis, or a short list of whole shapes."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import (
    combination_count,
    combinations,
    is_enumerated,
    span,
    static_shape,
)
from remodeler.dims import Sizes, evaluate, symbols_of
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, warning
from remodeler.model.dtypes import CASTABLE
from remodeler.model.signature import shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.targets.coreml_images import image_axes, is_image
from remodeler.targets.coreml_platform import Platform
from remodeler.targets.options import CoremlOptions
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary

MOST_SHAPES = 128
_MOST_SIFTED = 2**14  # assertions may thin out a longer list, up to this length
_GREATEST_SIZE = 2**31 - 1  # Core ML computes shapes in int32


def rules(boundary: Boundary, options: CoremlOptions) -> Iterator[Diagnostic]:
    yield from common.unsupported_dtype(boundary, runtime="Core ML", dtypes=CASTABLE)
    yield from common.unsupported_rank(boundary, runtime="Core ML", most=5)
    yield from common.unknown_size(boundary, runtime="Core ML")
    yield from no_input(boundary)
    yield from unfit_image(boundary)
    yield from unsupported_size(boundary)
    yield from flexibility(boundary, where=options.platform)


def no_input(boundary: Boundary) -> Iterator[Diagnostic]:
    scope = boundary.scope
    if scope.signature and not scope.staying and boundary.is_sure(()):
        message = f"{quoted(scope.name)} is left with no input, and a Core ML model needs one"
        yield error("unsupported-shape", scope.path("inputs"), message, "keep one", on_key=True)


def unfit_image(boundary: Boundary) -> Iterator[Diagnostic]:
    if not boundary.is_sure(()):
        return
    for port in boundary.ports("color"):
        if port.shape is None or not is_image(port.tensor):
            continue
        axes, shape = image_axes(port.tensor), static_shape(boundary.contract, port.shape)
        if not axes or any(dim != 1 for axis, dim in enumerate(shape) if axis not in axes):
            message = (
                f"{boundary.label(port)} is {shape_text(port.shape)}, and an image in Core ML is "
                "one picture: a height, a width and its channels"
            )
            help = "collapse its batch, or leave out `dtype: uint8` to pass an array of floats"
            yield error("unsupported-shape", boundary.path(port, "color"), message, help)


def unsupported_size(boundary: Boundary) -> Iterator[Diagnostic]:
    seen = set[object]()
    for port in boundary.ports("eval_symbols"):
        for axis, dim in enumerate(port.shape or () if port.side == "inputs" else ()):
            names = sorted(symbols_of(dim))
            if dim is None or not boundary.is_sure(names) or (names and dim in seen):
                continue
            seen.add(dim)
            least, greatest = span(boundary.contract, dim)
            size = least if least == 0 else greatest or least
            if not 0 < size <= _GREATEST_SIZE:
                message = (
                    f"axis {axis} of {boundary.label(port)} can be {size}, "
                    f"and a size in Core ML is 1 to {_GREATEST_SIZE}"
                )
                pin = boundary.path(port, "eval_symbols")
                path = boundary.symbol_path(names[0]) if names else pin
                help = f"narrow {listing(names)} in `symbols`" if names else "give it another size"
                yield error("unsupported-shape", path, message, help, on_key=True)


def flexibility(boundary: Boundary, *, where: Platform) -> Iterator[Diagnostic]:
    if is_enumerated(boundary.contract):
        if boundary.is_sure(boundary.contract.ranges):
            yield from _enumeration(boundary, where)
        return
    if where.is_program:
        otherwise = "; only `--coreml-format neuralnetwork` takes an unbounded range"
        yield from common.unbounded_size(boundary, runtime="an mlprogram", otherwise=otherwise)
    for name, sizes in boundary.contract.ranges.items():
        if sizes.step > 1 and sizes.least < sizes.greatest and boundary.is_sure([name]):
            message = (
                f"{quoted(name)} of {quoted(boundary.scope.name)} is a multiple of {sizes.step}, "
                "but a range in Core ML takes every size between its ends"
            )
            help = "list the sizes in `values`, and Core ML will refuse the others"
            path = boundary.symbol_path(name)
            yield warning("unenforced-sizes", path, message, help, on_key=True)


def _enumeration(boundary: Boundary, where: Platform) -> Iterator[Diagnostic]:
    """A model cannot mix the two forms, so a range beside a list has to be listed too."""
    contract, subnet = boundary.contract, quoted(boundary.scope.name)
    varying = {name: r for name, r in contract.ranges.items() if r.least < r.greatest}
    listed = [name for name, sizes in varying.items() if sizes.values]
    ranged = [name for name in varying if name not in listed]
    count, admitted = combination_count(contract), None
    if count <= _MOST_SIFTED:
        admitted = list(combinations(contract))
        count = len(admitted)
    if count > MOST_SHAPES and ranged:
        message = (
            f"{subnet} has a list of sizes for {listing(listed)} and a range for "
            f"{listing(ranged)}, and a Core ML model cannot mix the two"
        )
        whole = "without end" if count == inf else f"{count} shapes"
        help = (
            f"as one list it would be {whole}, where {MOST_SHAPES} are allowed: collapse or pin "
            f"{listing(ranged)}, give it `values`, or make {listing(listed)} a range too"
        )
        yield error(
            "mixed-flexibility", boundary.symbol_path(ranged[0]), message, help, on_key=True
        )
    elif count > MOST_SHAPES:
        message = (
            f"the sizes of {listing(listed)} give {subnet} {count} shapes, "
            f"and Core ML allows {MOST_SHAPES}"
        )
        help = "list fewer, name the combinations in `enumerated_sizes`, or give `min` and `max`"
        yield error("too-many-shapes", _list_path(boundary, listed), message, help, on_key=True)
    elif len(inputs := _varying_inputs(contract, admitted or [])) > 1 and where.ios < 18:
        message = (
            f"inputs {listing(inputs)} of {subnet} all have enumerated shapes, "
            "and before iOS 18 only one may"
        )
        help = "pass `--deployment-target iOS18`, or give `min` and `max` in place of the list"
        yield error("several-enumerated", _list_path(boundary, listed), message, help, on_key=True)


def _list_path(boundary: Boundary, listed: list[str]) -> KeyPath:
    if boundary.scope.rules.enumerated_sizes:
        return boundary.scope.path("enumerated_sizes")
    return boundary.symbol_path(listed[-1])


def _varying_inputs(contract: Contract, admitted: list[Sizes]) -> list[str]:
    return [
        tensor.name
        for tensor in contract.signature.inputs
        if any(len({evaluate(dim or 0, sizes) for sizes in admitted}) > 1 for dim in tensor.shape)
    ]
