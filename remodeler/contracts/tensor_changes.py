"""Lists the changes to a subnet's tensors that have nothing to do with sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.model.transforms import Normalization

Found = tuple[str, bool, str]  # a change's code, whether it breaks, and its message
Pairs = list[tuple[TensorSignature, TensorSignature]]


def matched(old: Sequence[TensorSignature], new: Sequence[TensorSignature]) -> Pairs:
    """By name; and where a name is gone and a new one stands in its place, by position."""
    by_name, old_names = {t.name: t for t in new}, {t.name for t in old}
    pairs = []
    for i, tensor in enumerate(old):
        if tensor.name in by_name:
            pairs.append((tensor, by_name[tensor.name]))
        elif i < len(new) and new[i].name not in old_names:
            pairs.append((tensor, new[i]))
    return pairs


def tensor_changes(
    side: str, old: Sequence[TensorSignature], new: Sequence[TensorSignature], pairs: Pairs
) -> Iterator[Found]:
    stayed, continued = {a.name for a, _ in pairs}, {b.name for _, b in pairs}
    for tensor in old:
        if tensor.name not in stayed:
            yield f"{side}-removed", True, f"{side} {quoted(tensor.name)} is removed"
    last = max((i for i, tensor in enumerate(new) if tensor.name in continued), default=-1)
    for i, tensor in enumerate(new):
        if tensor.name not in continued:
            shifts = side == "output" and i < last
            where = ", and moves those after it" if shifts else ""
            yield (
                f"{side}-added",
                side == "input" or shifts,
                f"{side} {quoted(tensor.name)} is new{where}",
            )
    order = [tensor.name for tensor in new if tensor.name in continued]
    if order != [b.name for _, b in pairs]:
        yield f"{side}s-reordered", True, f"the {side}s are now in the order {listing(order)}"
    for a, b in pairs:
        if a.name != b.name:
            yield f"{side}-renamed", True, f"{side} {quoted(a.name)} is now {quoted(b.name)}"
        elif (was := a.artifact_name or a.name) != (now := b.artifact_name or b.name):
            told = f"{side} {quoted(b.name)} was {quoted(was)} in the artifact and is {quoted(now)}"
            yield "artifact-name-changed", True, told
        if a.dtype != b.dtype:
            yield "dtype-changed", True, f"{side} {quoted(b.name)} was {a.dtype} and is {b.dtype}"
        if len(a.shape) != len(b.shape):
            shapes = f"was {shape_text(a.shape)} and is {shape_text(b.shape)}"
            yield "rank-changed", True, f"{side} {quoted(b.name)} {shapes}"
        yield from _transform_changes(f"{side} {quoted(b.name)}", a, b)


def _transform_changes(who: str, a: TensorSignature, b: TensorSignature) -> Iterator[Found]:
    """Naming what was so already breaks no caller; any other values do."""
    same_letters = sorted(a.layout or "") == sorted(b.layout or "")
    breaks = {
        "layout": _axis_order(a) != _axis_order(b) or (same_letters and a.layout != b.layout),
        "color": bool(a.model_color or b.model_color or (a.color and b.color)),
        "normalize": _scaling(a) != _scaling(b),
        "resize": True,
        "postprocess": True,
    }
    was, now = a.transforms, b.transforms
    for key, is_breaking in breaks.items():
        if was.get(key) != now.get(key):
            yield f"{key}-changed", is_breaking, changed(who, key, a, b)
    if a.labels != b.labels:
        pairs = enumerate(zip_longest(a.labels, b.labels))
        place, old, new = next((i, old, new) for i, (old, new) in pairs if old != new)
        told = ["not named" if name is None else quoted(name) for name in (old, new)]
        yield (
            "labels-changed",
            old is not None,
            f"class {place} of {who} was {told[0]} and is {told[1]}",
        )
    has_moved = None not in (a.channel_axis, b.channel_axis) and a.channel_axis != b.channel_axis
    if has_moved and a.shape == b.shape:
        yield "layout-changed", True, f"the channels of {who} are now on axis {b.channel_axis}"


def changed(who: str, key: str, a: TensorSignature, b: TensorSignature) -> str:
    was, now = (quoted(t.transforms[key]) if key in t.transforms else "not set" for t in (a, b))
    return f"the `{key}` of {who} was {was} and is {now}"


def _axis_order(tensor: TensorSignature) -> list[int]:
    """The boundary's axes, in the order that the model has them. One of size 1 moves no value."""
    axes = [axis for axis, dim in enumerate(tensor.shape) if dim != 1]
    layout, own = tensor.layout, tensor.model_layout
    return (
        sorted(axes, key=lambda axis: own.find(layout[axis : axis + 1])) if layout and own else axes
    )


def _scaling(tensor: TensorSignature) -> list[list[str]]:
    """To the precision that a float32 has."""
    affine = (tensor.normalize or Normalization()).affine
    return [[f"{number:.6g}" for number in numbers] for numbers in affine]


def metadata_changes(old: SubnetSignature, new: SubnetSignature) -> Iterator[Found]:
    for key in old.metadata | new.metadata:
        was, now = old.metadata.get(key), new.metadata.get(key)
        if was != now:
            told = [("not set" if text is None else quoted(text)) for text in (was, now)]
            message = f"the metadata {quoted(key)} was {told[0]} and is {told[1]}"
            yield "metadata-changed", now is None, message


def detection_changes(old: SubnetSignature, new: SubnetSignature) -> Iterator[Found]:
    """Each part decides which boxes callers get, or where those lie."""
    was, now = (each.detections.text if each.detections else "not set" for each in (old, new))
    if was != now:
        yield "detections-changed", True, f"`detections` was {was} and is {now}"


def state_changes(
    old: SubnetSignature, new: SubnetSignature, inputs: Pairs, outputs: Pairs
) -> Iterator[Found]:
    """Naming a pair breaks no caller. One who feeds back by the old pairs needs them all."""
    renamed = {a.name: b.name for a, b in outputs}
    for a, b in inputs:
        was, now, name = old.states.get(a.name), new.states.get(b.name), quoted(b.name)
        if was is None and now is not None:
            yield "state-added", False, f"input {name} is now a state, fed from {quoted(now)}"
        elif was is not None and now is None:
            yield "state-removed", True, f"input {name} is no longer fed from {quoted(was)}"
        elif was is not None and renamed.get(was) != now:
            told = f"input {name} was fed from {quoted(was)} and is from {quoted(now)}"
            yield "state-changed", True, told


def swapped_tensors(old: SubnetSignature, new: SubnetSignature) -> Iterator[Found]:
    for name, was in (old.model_names or {}).items():
        if (now := (new.model_names or {}).get(name, was)) != was:
            told = f"{quoted(name)} was the model's {quoted(was)} and is its {quoted(now)}"
            yield "tensor-changed", True, told
