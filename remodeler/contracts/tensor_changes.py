"""The changes to a subnet's tensors that have nothing to do with sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.spelling import listing, quoted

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


def swapped_tensors(old: SubnetSignature, new: SubnetSignature) -> Iterator[Found]:
    for name, was in (old.model_names or {}).items():
        if (now := (new.model_names or {}).get(name, was)) != was:
            told = f"{quoted(name)} was the model's {quoted(was)} and is its {quoted(now)}"
            yield "tensor-changed", True, told
