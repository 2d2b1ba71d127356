"""Triton takes any size on a dynamic axis, but it batches only up to a stated maximum."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import inf

from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import span
from remodeler.dims import Dim, name_of
from remodeler.model.diagnostic import Diagnostic, error, warning
from remodeler.model.signature import Shape, symbols_in
from remodeler.model.spelling import quoted
from remodeler.schema.writer import flow_text
from remodeler.targets.options import Options
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary

DATA_TYPES = {
    "bool": "TYPE_BOOL",
    **{
        f"{kind}{n}": f"TYPE_{kind.upper()}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64)
    },
    **{f"float{bits}": f"TYPE_FP{bits}" for bits in (16, 32, 64)},
    "bfloat16": "TYPE_BF16",
    **dict.fromkeys(("object", "str", "string"), "TYPE_STRING"),
}


def rules(boundary: Boundary, options: Options) -> Iterator[Diagnostic]:
    yield from common.unsupported_dtype(boundary, runtime="Triton", dtypes=DATA_TYPES)
    yield from empty_axis(boundary)
    yield from unbounded_batch(boundary)
    yield from crossed_states(boundary)


def empty_axis(boundary: Boundary) -> Iterator[Diagnostic]:
    if not boundary.is_sure(()):
        return
    for port in boundary.ports("eval_symbols"):
        if port.shape and 0 in port.shape:
            message = (
                f"axis {port.shape.index(0)} of {boundary.label(port)} is always empty, "
                "and Triton's `dims` cannot be 0"
            )
            help = "take it off the boundary with `constant` or `outputs_keep`"
            yield error("unsupported-shape", boundary.path(port, "eval_symbols"), message, help)


def leading_symbol(shapes: Sequence[Shape]) -> str | None:
    """The symbol that is the first axis of every shape, and has no part in any other axis."""
    firsts = {name_of(shape[0]) if shape else None for shape in shapes}
    name = firsts.pop() if len(firsts) == 1 else None
    return None if name in symbols_in(shape[1:] for shape in shapes) else name


def unbounded_batch(boundary: Boundary) -> Iterator[Diagnostic]:
    scope = boundary.scope
    ports = boundary.ports("collapse_dims")
    if scope.signature is None or len(ports) < len(scope.staying) + len(scope.kept):
        return
    name = leading_symbol([port.shape or () for port in ports])
    if name is None or name not in scope.batch_symbols or not boundary.is_sure([name]):
        return
    if boundary.contract.ranges[name].greatest == inf:
        message = (
            f"{quoted(name)} of {quoted(scope.name)} has no maximum, "
            "so Triton will not batch its requests"
        )
        help = f"{common.how_to_bound(boundary, name)}; that becomes `max_batch_size`"
        yield warning("unbounded-batch", boundary.symbol_path(name), message, help, on_key=True)


def implicit_states(contract: Contract, batches: Collection[str]) -> dict[str, str]:
    """The pairs that Triton can keep for a sequence.

    It starts each dynamic axis at 1, and batches states whatever their sizes. That is right for a
    batch, and would put a row of zeros ahead of a cache.
    """

    def is_settled(dim: Dim | None) -> bool:
        least, greatest = span(contract, dim)
        return least == greatest or (name_of(dim) in batches and least <= 1)

    states = contract.signature.states
    return {
        tensor.name: states[tensor.name]
        for tensor in contract.signature.inputs
        if tensor.name in states and all(map(is_settled, tensor.shape))
    }


def crossed_states(boundary: Boundary) -> Iterator[Diagnostic]:
    """Triton pairs the inputs and the outputs of its states by their places in sorted order."""
    scope, ports = boundary.scope, boundary.ports("rename")
    if scope.signature is None or len(ports) < len(scope.staying) + len(scope.kept):
        return
    pairs = implicit_states(boundary.contract, scope.batch_symbols)
    fed = zip(sorted(pairs), sorted(pairs.values()), strict=True)
    wrong = next(((input, output) for input, output in fed if pairs[input] != output), None)
    if wrong is None:
        return
    prefix, names = "next_", {port.name for port in ports}
    while any(prefix + input in names for input in pairs):
        prefix = f"next_{prefix}"
    raw = {port.name: port.raw_name for port in ports if port.side == "outputs"}
    renames = {raw[new]: {"rename": prefix + old} for old, new in pairs.items()}
    message = (
        f"Triton pairs states by their sorted names, so it would feed {quoted(wrong[1])} "
        f"to {quoted(wrong[0])} of {quoted(scope.name)}"
    )
    help = f"export again, with each output named after its input: `outputs: {flow_text(renames)}`"
    yield error("crossed-states", scope.path("states"), message, help, on_key=True)
