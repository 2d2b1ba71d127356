"""Rules for `normalize` and `color`, and for the channel axis that they need."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.dtypes import FLOATS
from remodeler.model.signature import shape_text
from remodeler.model.spelling import counted, quoted
from remodeler.model.transforms import CHANNELS
from remodeler.resolve.tensor import ResolvedInput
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


def _channel_fault(
    subject: Subject, input: ResolvedInput, needs: list[tuple[int, KeyPath]]
) -> Diagnostic | None:
    is_sure = input.has_shape and not (
        (input.rules.layout and input.letters is None)
        or subject.is_unread("inputs", input.name, "layout")
    )
    may_be_pinned = any(subject.is_axis_in_doubt(input, axis) for axis in range(input.rank))
    who = f"input {quoted(input.name)}"
    if is_sure:
        for count, path in needs:
            axes = input.channel_axes(count)
            told = f"`{path[-1]}` is for {counted(count, 'channel')}"
            if not axes and may_be_pinned:
                break
            if not axes and input.letters and "c" in input.letters:
                size = input.shape[input.letters.index("c")]
                message = f"{told}, but the `c` of {who} is {quoted(size)}"
                help = None if isinstance(size, int) else f"pin it to {count} with `eval_symbols`"
                return error("channel-axis", path, message, help)
            # One number is the same along any axis.
            if not axes or (len(axes) > 1 and (count > 1 or path[-1] == "color")):
                message = f"{told}, and {len(axes) or 'no'} axes of {who} have that size"
                help = (
                    f"its shape is {shape_text(input.shape)}; "
                    "name the channel axis `c` in a `layout`, as in `layout: nchw`"
                )
                return error("channel-axis", path, message, help)
    (first, at), *others = needs
    for count, path in others:
        if count != first:
            message = f"`{at[-1]}` is for {counted(first, 'channel')}, and `{path[-1]}` for {count}"
            return error("channel-axis", path, message, "a plain number is for all channels")
    return None
