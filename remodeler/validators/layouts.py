"""Rules for `layout`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from remodeler.dims import bounds, name_of, symbols_of
from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.signature import shape_text
from remodeler.model.spelling import counted, listing, quoted
from remodeler.model.transforms import Arrow
from remodeler.resolve.tensor import ResolvedOutput, ResolvedTensor
from remodeler.validators.subject import Subject


def bad_layout(subject: Subject) -> Iterator[Diagnostic]:
    for tensor in (*subject.inputs_with("layout"), *subject.outputs_with("layout")):
        faults = _faults(subject, tensor, tensor.rules.layout) if tensor.rules.layout else ()
        for message, help in faults:
            path = subject.scope.path(f"{tensor.side}s", tensor.name, "layout")
            yield error("invalid-layout", path, message, help)
            break


def _faults(subject: Subject, tensor: ResolvedTensor, layout: Arrow) -> Iterator[tuple[str, str]]:
    who, right = f"{tensor.side} {quoted(tensor.name)}", (layout.boundary or "").replace("1", "")
    for side, letters in (("left", layout.model), ("right", right)):
        if repeated := [letter for letter, count in Counter(letters).items() if count > 1]:
            yield f"{listing(repeated)} stands twice on the {side}", "give each axis its own letter"
    if tensor.has_shape and len(layout.model) != tensor.rank:
        scope = subject.scope
        raw = (
            scope.outputs[tensor.name].shape
            if tensor.side == "output"
            else scope.raw_shapes[tensor.name]
        )
        yield (
            f"{quoted(layout.model)} has {counted(len(layout.model), 'letter')}, "
            f"but {who} has rank {tensor.rank}",
            f"the left side names each axis in the model, {shape_text(raw)}, collapsed ones too",
        )
    if strays := [letter for letter in right if letter not in layout.model]:
        yield f"{listing(strays)} is on the right, and not on the left", "`1` adds an axis"
    for axis, dim in enumerate(tensor.shape):
        if axis not in (*tensor.order, *tensor.gone) and not _may_go(subject, tensor, axis):
            size = "of unknown size" if dim is None else quoted(dim)
            yield (
                f"{quoted(layout.model[axis])} is left out on the right, "
                f"but axis {axis} of {who} is {size}, not 1",
                f"write it on the right{_how_to_drop(tensor, axis)}",
            )


def _may_go(subject: Subject, tensor: ResolvedTensor, axis: int) -> bool:
    dim = tensor.shape[axis]
    if dim == 1 or subject.is_axis_in_doubt(tensor, axis):
        return True
    if not isinstance(tensor, ResolvedOutput):
        return False  # an input's symbol is read from this axis, unless it is pinned
    rules = tensor.rules
    is_misplaced = len(tensor.selections) < len(rules.select) or (
        len(tensor.postprocess) < len(rules.postprocess or ())
    )
    is_unread = any(
        subject.is_unread("outputs", tensor.name, k) for k in ("postprocess", "collapse_dims")
    )
    is_one = dim is not None and bounds(dim, subject.limits.intervals) == (1, 1)
    return is_one or is_misplaced or is_unread


def _how_to_drop(tensor: ResolvedTensor, axis: int) -> str:
    dim = tensor.shape[axis]
    if name := name_of(dim):
        return f", or add `collapse_dims: [{name}]` to the subnet"
    if dim is None and tensor.side == "output":
        return f", or if it is 1, add `collapse_dims: [{axis}]`"
    return f", or pin {listing(sorted(symbols_of(dim)))}" if symbols_of(dim) else ""
