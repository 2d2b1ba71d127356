"""Rules for `resize`, `normalize` and `color`, and for the axes that they need."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.dims import name_of, symbols_of
from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.dtypes import CASTABLE, FLOATS, INTEGER_RANGES, holds
from remodeler.model.resizing import Resizing
from remodeler.model.signature import shape_text
from remodeler.model.spelling import counted, listing, quoted
from remodeler.model.transforms import CHANNELS
from remodeler.resolve.tensor import ResolvedInput, ResolvedTensor
from remodeler.validators.subject import Subject


def bad_normalization(subject: Subject) -> Iterator[Diagnostic]:
    for input in subject.inputs_with("normalize"):
        normalize, dtype = input.rules.normalize, input.inner.dtype
        at = subject.scope.path("inputs", input.name, "normalize")
        if normalize is None:
            continue
        if zeros := [part for part in ("divide_by", "std") if 0 in normalize.parts[part]]:
            for part in zeros:
                message = f"`{part}` holds 0, and the input is divided by it"
                yield error("invalid-normalize", (*at, part), message, "without it, it is 1")
        elif dtype and dtype not in FLOATS:
            message = f"`normalize` gives floats, and input {quoted(input.name)} is {dtype}"
            yield error("invalid-normalize", at, message, "remove it", on_key=True)
        elif dtype:
            factor, offset = normalize.affine
            if 0 in factor or max(map(abs, factor + offset)) > FLOATS[dtype][1]:
                message = f"this scaling is outside what {dtype} can hold"
                yield error("invalid-normalize", at, message, on_key=True)


def no_channel_axis(subject: Subject) -> Iterator[Diagnostic]:
    for input in subject.inputs_with("normalize", "color"):
        at, rules = subject.scope.path("inputs", input.name), input.rules
        needs: list[tuple[int, KeyPath]] = [
            (len(value), (*at, "normalize", part))
            for part, value in rules.normalize or ()
            if isinstance(value, tuple)
        ]
        if rules.color:
            needs.insert(0, (CHANNELS[rules.color.model], (*at, "color")))
        if needs and (found := _channel_fault(subject, input, needs)):
            yield found
    for output in subject.outputs_with("color"):
        color, at = output.rules.color, subject.scope.path("outputs", output.name, "color")
        if color and (found := _channel_fault(subject, output, [(CHANNELS[color.model], at)])):
            yield found


def _channel_fault(
    subject: Subject, tensor: ResolvedTensor, needs: list[tuple[int, KeyPath]]
) -> Diagnostic | None:
    is_sure = tensor.has_shape and not (
        (tensor.rules.layout and tensor.letters is None)
        or subject.is_unread(f"{tensor.side}s", tensor.name, "layout")
    )
    may_be_pinned = any(subject.is_axis_in_doubt(tensor, axis) for axis in range(tensor.rank))
    who = f"{tensor.side} {quoted(tensor.name)}"
    if is_sure:
        for count, path in needs:
            axes = tensor.channel_axes(count)
            told = f"`{path[-1]}` is for {counted(count, 'channel')}"
            if not axes and may_be_pinned:
                break
            if not axes and tensor.letters and "c" in tensor.letters:
                size = tensor.shape[tensor.letters.index("c")]
                message = f"{told}, but the `c` of {who} is {quoted(size)}"
                if size == count:
                    message = f"{told}, but another key drops the `c` of {who}"
                help = None if isinstance(size, int) else f"pin it to {count} with `eval_symbols`"
                return error("channel-axis", path, message, help)
            # One number is the same along any axis.
            if not axes or (len(axes) > 1 and (count > 1 or path[-1] == "color")):
                message = f"{told}, and {len(axes) or 'no'} axes of {who} have that size"
                help = (
                    f"its shape is {shape_text(tensor.shape)}; "
                    "name the channel axis `c` in a `layout`, as in `layout: nchw`"
                )
                return error("channel-axis", path, message, help)
    (first, at), *others = needs
    for count, path in others:
        if count != first:
            message = f"`{at[-1]}` is for {counted(first, 'channel')}, and `{path[-1]}` for {count}"
            return error("channel-axis", path, message, "a plain number is for all channels")
    return None


def bad_resize(subject: Subject) -> Iterator[Diagnostic]:
    for input in subject.inputs_with("resize"):
        if (resize := input.rules.resize) is not None:
            at = subject.scope.path("inputs", input.name, "resize")
            faults = [*_part_faults(subject, input, resize)] or _axis_faults(subject, input, resize)
            for part, message, help in faults:
                yield error("invalid-resize", (*at, part) if part else at, message, help)


_Fault = tuple[str | None, str, str | None]  # the part of `resize`, the message and the help


def _part_faults(subject: Subject, input: ResolvedInput, resize: Resizing) -> Iterator[_Fault]:
    if resize.fit is None:
        yield None, "`resize` needs a `fit`", "write `fit: stretch`, `fit: crop` or `fit: pad`"
    for part, fit in (("shortest", "crop"), ("align", "pad"), ("fill", "pad")):
        if getattr(resize, part) is not None and resize.fit not in (fit, None):
            yield part, f"`{part}` is for `fit: {fit}`, and this is `{resize.fit}`", "remove it"
    dtype = input.rules.dtype or input.inner.dtype
    if resize.fill is not None and not holds(
        dtype if dtype in INTEGER_RANGES else "float32", resize.fill
    ):
        yield (
            "fill",
            f"`fill` is in the caller's units, and {dtype} cannot hold {resize.fill}",
            None,
        )
    frame = resize.frame
    if len(frame) != 2 or not all(isinstance(dim, int) or name_of(dim) for dim in frame):
        message = "`sizes` is a height and a width, and each is a number or a symbol"
        yield "sizes", message, "write `[720, 1280]` or `[ROWS, COLUMNS]`"
        return
    for dim in map(subject.limits.simplified, frame):
        if dim == 0 or subject.limits.intervals.get(name_of(dim) or "", (1,))[0] == 0:
            yield "sizes", f"a frame cannot be empty, and {quoted(dim)} can be 0", None


def _axis_faults(subject: Subject, input: ResolvedInput, resize: Resizing) -> Iterator[_Fault]:
    who, layout = f"input {quoted(input.name)}", input.rules.layout
    if subject.is_unread("inputs", input.name, "layout"):
        return
    if layout is None or not {"h", "w"} <= set(layout.model):
        yield None, f"`resize` needs the `h` and `w` of {who}", "name them, as in `layout: nchw`"
        return
    if not (axes := input.picture_axes) or any(subject.is_axis_in_doubt(input, a) for a in axes):
        return
    sizes = [input.shape[axis] for axis in axes]
    dtypes = {input.inner.dtype, input.rules.dtype} - {"", None}
    if unfit := [dtype for dtype in dtypes if dtype not in CASTABLE or dtype == "bool"]:
        yield None, f"`resize` needs numbers, and {who} is {unfit[0]}", None
    elif names := sorted(set[str]().union(*map(symbols_of, sizes))):
        message = f"`resize` needs the model's own size, and {who} is {shape_text(input.shape)}"
        yield None, message, f"pin {listing(names)} with `eval_symbols`"
    elif None in input.shape or 0 in sizes:
        yield None, f"{who} is {shape_text(input.shape)}, which is no picture of a known size", None
    elif not all(axis in input.order for axis in axes):
        yield None, f"`resize` needs the height and the width of {who} at the boundary", None
    elif resize.shortest and resize.shortest < (
        longest := max(n for n in sizes if isinstance(n, int))
    ):
        message = f"a side of {resize.shortest} is too short to cut {shape_text(sizes)} out of"
        yield "shortest", message, f"write {longest} or more, or leave it out"
