"""Rules for the axes that outputs lose, and for `select` and `postprocess`."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from remodeler.dims import Dim, bounds, never_below, substitute, symbols_of
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, warning
from remodeler.model.dtypes import FLOATS, counts_to, greatest_count
from remodeler.model.signature import shape_text
from remodeler.model.spelling import full_listing, listing, quoted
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
        if output.shape[axis] == 0 and size != 0:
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
        if output.rules.postprocess is None or not output.has_shape:
            continue
        (function, axis), dtype = output.rules.postprocess, output.inner.dtype
        at, name = subject.scope.path("outputs", output.name), quoted(output.name)
        path = (*at, "postprocess")
        if dtype not in FLOATS:
            message = f"`{function}` needs floats, and output {name} is {dtype}"
            yield error("invalid-postprocess", path, message, "`dtype` is applied after it")
        elif output.axis(axis) is None and (function, axis) != ("sigmoid", -1):
            yield _no_such_axis(output, axis, path)
        elif output.postprocess is None:
            message = f"`{function}` is on axis {output.axis(axis)} of {name}, which `select` drops"
            help = f"name another of the model's axes, as in `{{{function}: 0}}`"
            yield error("invalid-postprocess", path, message, help, clashes_with=(*at, "select"))


def narrow_indices(subject: Subject) -> Iterator[Diagnostic]:
    for output in subject.outputs_with("postprocess"):
        dtype, postprocess = output.rules.dtype, output.postprocess
        if not (dtype and postprocess and output.rules.gives_indices):
            continue
        size = output.shape[postprocess.axis]
        if subject.is_axis_in_doubt(output, postprocess.axis):
            continue
        last = _most_places(output, postprocess.axis) - 1
        if last > counts_to(dtype) and (last != inf or greatest_count(dtype)):
            count = "an unknown number of" if size is None else quoted(size)
            message = (
                f"`argmax` of {quoted(output.name)} chooses among {count} places, "
                f"and {dtype} counts only to {counts_to(dtype)}"
            )
            help = "use a wider `dtype`"
            if size is None:
                cut = f'{postprocess.axis}: ":{counts_to(dtype) + 1}"'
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
