"""Rules for the axes that outputs lose, and for `select`, `postprocess` and `labels`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import inf

from remodeler.dims import Dim, bounds, never_below, substitute, symbols_of
from remodeler.model.detections import RESULTS
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, warning
from remodeler.model.dtypes import CASTABLE, FLOATS, counts_to, greatest_count, holds
from remodeler.model.postprocess import Postprocess
from remodeler.model.signature import shape_text
from remodeler.model.spelling import counted, full_listing, listing, quoted
from remodeler.model.transforms import Selection, Span, symbols_in_selection
from remodeler.resolve.tensor import ResolvedOutput
from remodeler.validators.subject import Subject


def bad_output_axis(subject: Subject) -> Iterator[Diagnostic]:
    for output in subject.outputs_with("collapse_dims", "select"):
        at, rules = subject.scope.path("outputs", output.name), output.rules
        collapses = [
            (a, (*at, "collapse_dims", i)) for i, a in enumerate(rules.collapse_dims or ())
        ]
        selections = [(axis, (*at, "select", axis)) for axis in rules.select]
        for uses, verb in ((collapses, "collapsed"), (selections, "selected from")):
            seen = set()
            for axis, path in uses:
                index = output.axis(axis) if output.has_shape else axis
                if index is None:
                    yield _no_such_axis(output, axis, path)
                elif index in seen:
                    message = f"axis {index} of output {quoted(output.name)} is {verb} twice"
                    yield error("duplicate-entry", path, message, "remove one", on_key=True)
                seen.add(index)


def _no_such_axis(output: ResolvedOutput, axis: int, path: KeyPath) -> Diagnostic:
    message = f"output {quoted(output.name)} has no axis {axis}"
    help = f"its shape is {shape_text(output.scope.outputs[output.name].shape)}"
    return error("unknown-axis", path, message, help, on_key=path[3] == "select")


def output_axis_not_one(subject: Subject) -> Iterator[Diagnostic]:
    for output in subject.outputs_with("collapse_dims"):
        for i, index in enumerate(output.rules.collapse_dims or ()):
            axis = output.axis(index)
            dim = None if axis is None else output.shape[axis]
            if axis is None or dim is None or bounds(dim, subject.limits.intervals) == (1, 1):
                continue
            if subject.is_axis_in_doubt(output, axis):
                continue
            message = f"axis {index} of output {quoted(output.name)} is {quoted(dim)}, not 1"
            shape = shape_text(subject.scope.outputs[output.name].shape)
            help = f"only an axis of size 1 can go; the shape is {shape}"
            if axis in output.picked:
                help = "`select` drops this axis already, so remove it here"
            elif names := sorted(symbols_of(dim)):
                help = f"collapse {full_listing(names)} on an input, or pin it with `eval_symbols`"
            path = subject.scope.path("outputs", output.name, "collapse_dims", i)
            yield error("axis-not-one", path, message, help)


def bad_selection(subject: Subject) -> Iterator[Diagnostic]:
    for output in subject.outputs_with("select"):
        for index, written in output.rules.select.items():
            axis, names = output.axis(index), symbols_in_selection(written)
            if axis is None or not all(map(subject.knows, names)):
                continue
            if subject.is_axis_in_doubt(output, axis) or (names and subject.is_in_doubt(names)):
                continue
            path = subject.scope.path("outputs", output.name, "select", index)
            yield from _selection_faults(output, axis, output.planned(written), path)


def _selection_faults(
    output: ResolvedOutput, axis: int, selection: Selection | None, path: KeyPath
) -> Iterator[Diagnostic]:
    where, size = f"axis {axis} of output {quoted(output.name)}", output.inner.shape[axis]
    if selection is None:
        yield error("invalid-selection", path, "under the pins, this divides by zero")
    elif missing := sorted(symbols_in_selection(selection) - output.scope.readings.keys()):
        message = f"no input that stays gives {listing(missing)}"
        yield error("invalid-selection", path, message, "pin it in `eval_symbols`")
    elif isinstance(selection, Span):
        if output.selected_shape[axis] == 0 and size != 0:
            message = f"{where} is {quoted(size)}, so {quoted(selection)} leaves nothing of it"
            yield warning("empty-slice", path, message, "`stop` is the first place left out")
    elif size is not None and not _always_has(output, size, selection):
        message = f"{where} is {quoted(size)}, so it has no place {selection}"
        help = f"its places are 0 to {size - 1}, or -1 to {-size} from the end"
        if names := sorted(symbols_of(size) | symbols_of(selection)):
            message += " at some allowed sizes"
            help = (
                f"narrow {full_listing(names)} under `symbols`, or take a slice, which may be empty"
            )
        yield error("invalid-selection", path, message, help)


def _always_has(output: ResolvedOutput, size: Dim, index: Dim) -> bool:
    limits = output.limits
    return all(
        never_below(substitute(margin, row), 0, limits.intervals)
        for row in limits.remaining_rows() or [{}]
        for margin in (size - 1 - index, size + index)
    )


def bad_postprocess(subject: Subject) -> Iterator[Diagnostic]:
    for output in subject.outputs_with("postprocess"):
        for i in range(len(output.rules.postprocess or ()) if output.has_shape else 0):
            if found := _entry_fault(subject, output, i):
                yield found
                break


def _entry_fault(subject: Subject, output: ResolvedOutput, i: int) -> Diagnostic | None:
    entries = output.rules.postprocess or ()
    entry, earlier = entries[i], [each.function for each in entries[:i]]
    function, axis, dtype = entry.function, output.axis(entry.axis), output.inner.dtype
    at, name = subject.scope.path("outputs", output.name), quoted(output.name)
    path = (*at, "postprocess", i) if len(entries) > 1 else (*at, "postprocess")
    fault = partial(error, "invalid-postprocess", path)
    if dtype not in FLOATS:
        message = f"`{function}` needs floats, and output {name} is {dtype}"
        return fault(message, "`dtype` is applied after it")
    if "argmax" in earlier:
        return fault(f"`{function}` needs floats, and `argmax` gives int64", "put `argmax` last")
    if axis is None and not (entry.is_pointwise and entry.axis == -1):
        return _no_such_axis(output, entry.axis, path)
    if "top_k" in earlier and (entry.drops_axis or function == "top_k"):
        message = f"after `{function}`, the indices of `top_k` would not go with its values"
        return fault(message, "put it before `top_k`")
    if i == len(output.postprocess):
        cause = "`select`" if axis in output.picked else "an earlier entry"
        help = f"name another of the model's axes, as in `{{{function}: 0}}`"
        return fault(
            f"`{function}` is on axis {axis} of {name}, which {cause} drops",
            "`top_k` is for the model's last axis" if function == "top_k" else help,
            clashes_with=(*at, "select") if axis in output.picked else None,
        )
    if function == "top_k" and not subject.is_axis_in_doubt(output, output.rank - 1):
        size, count = output.selected_shape[-1], int(entry.numbers[0])
        if size is not None and not _always_has(output, size, count - 1):
            names = full_listing(sorted(symbols_of(size)))
            help = (
                f"narrow {names} under `symbols`" if symbols_of(size) else f"take {size} or fewer"
            )
            return fault(
                f"the last axis of {name} is {quoted(size)}, too few for the top {count}", help
            )
    elif not all(holds("float64" if dtype == "float64" else "float32", n) for n in entry.numbers):
        return fault(f"the number of `{function}` is outside what {dtype} can hold")
    if function == "clip" and entry.numbers[0] > entry.numbers[1]:
        return fault("the ends of `clip` are the wrong way round", "write the least first")
    return None if entry.mask is None else _mask_fault(subject, output, output.postprocess[i], path)


def _mask_fault(
    subject: Subject, output: ResolvedOutput, entry: Postprocess, path: KeyPath
) -> Diagnostic | None:
    scope, name, path = subject.scope, entry.mask or "", (*path, "mask")
    if name not in scope.inputs:
        message = f"subnet {quoted(scope.name)} has no input {quoted(name)}"
        return subject.unknown_input(name, path, message)
    mask = subject.resolved.input(name)
    if mask.inner.dtype not in CASTABLE:
        return error("invalid-postprocess", path, f"a mask holds numbers, not {mask.inner.dtype}")
    is_doubtful = any(subject.is_axis_in_doubt(t, a) for t in (mask, output) for a in range(t.rank))
    if output.mask_axes(entry) is None and not is_doubtful:
        message = (
            f"the mask {quoted(name)} is {shape_text(mask.shape)}, which does not lie along axis "
            f"{entry.axis} of {quoted(output.name)}, {shape_text(output.selected_shape)}"
        )
        help = "each of its axes must be one of the output's; `renamed_symbols` makes two sizes one"
        return error("invalid-postprocess", path, message, help)
    return None


def bad_labels(subject: Subject) -> Iterator[Diagnostic]:
    for output in subject.outputs_with("labels"):
        labels, at = output.rules.labels, subject.scope.path("outputs", output.name)
        is_decoded = subject.scope.rules.detections and output.name in RESULTS
        # A model that gives the index of a class does not tell how many there are.
        if labels is None or is_decoded or output.inner.dtype not in FLOATS:
            continue
        keys = ("postprocess", "layout")
        if any(subject.is_unread("outputs", output.name, key) for key in keys):
            continue
        axes = _class_axes(output)
        sizes = [output.selected_shape[axis] for axis in axes]
        if {len(labels.names), None}.isdisjoint(sizes) and not any(
            subject.is_axis_in_doubt(output, axis) for axis in axes
        ):
            told = f"is {shape_text(output.selected_shape)}"
            if len(axes) == 1:
                told = f"has {quoted(sizes[0])} classes, on axis {axes[0]}"
            given = counted(len(labels.names), "label")
            message = f"this gives {given}, but {quoted(output.name)} {told}"
            yield error("invalid-labels", (*at, "labels"), message, "name each class, in order")


def _class_axes(output: ResolvedOutput) -> list[int]:
    """The one that is ranked or is the layout's `c`; or else any that stays."""
    for entry in reversed(output.postprocess):
        if entry.function in ("argmax", "top_k", "softmax", "log_softmax"):
            return [entry.axis % output.rank]
    if output.letters and "c" in output.letters:
        return [output.letters.index("c")]
    return [axis for axis in range(output.rank) if axis not in output.gone]


def narrow_indices(subject: Subject) -> Iterator[Diagnostic]:
    for output in subject.outputs_with("postprocess"):
        dtype = output.rules.dtype
        axis = next((each.axis for each in output.postprocess if each.function == "argmax"), None)
        if dtype is None or axis is None or subject.is_axis_in_doubt(output, axis):
            continue
        size, last = output.shape[axis], _most_places(output, axis) - 1
        if last > counts_to(dtype) and (last != inf or greatest_count(dtype)):
            count = "an unknown number of" if size is None else quoted(size)
            message = (
                f"`argmax` of {quoted(output.name)} chooses among {count} places, "
                f"and {dtype} counts only to {counts_to(dtype)}"
            )
            help = "use a wider `dtype`"
            if size is None:
                cut = f'{axis}: ":{counts_to(dtype) + 1}"'
                help += f", or cut the axis with `select: {{{cut}}}`"
            elif last == inf:
                help += ", or give a `max` under `symbols`"
            path = subject.scope.path("outputs", output.name, "dtype")
            yield error("invalid-cast", path, message, help)


def _most_places(output: ResolvedOutput, axis: int) -> float:
    """An axis of unknown size is bounded only by where its slice stops."""
    size, span, limits = output.shape[axis], output.selections.get(axis), output.limits
    if size is None and isinstance(span, Span) and span.stop is not None:
        size = span.stop if never_below(span.stop, 0, limits.intervals) else None
    if size is None:
        return inf
    rows = limits.remaining_rows() or [{}]
    return max(bounds(substitute(size, row), limits.intervals)[1] for row in rows)
