"""Lowers a tensor's keys to steps. Only here does a key get its meaning for values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from remodeler.model.dtypes import FLOATS, INTEGER_RANGES, counts_to, greatest_count
from remodeler.model.frozen import FrozenDict
from remodeler.model.plan import TensorPlan
from remodeler.model.signature import Fill, TensorSignature
from remodeler.model.steps import (
    AddAxes,
    Apply,
    Cast,
    DropAxes,
    Normalize,
    Pick,
    Reverse,
    Slice,
    Step,
    Transpose,
    dtype_after,
    inverse,
    shape_after,
)
from remodeler.model.transforms import Normalization, Selection, Span
from remodeler.resolve.tensor import ResolvedInput, ResolvedOutput, ResolvedTensor


def input_plan(tensor: ResolvedInput, name: str, slot: int) -> TensorPlan:
    steps = tuple(input_steps(tensor))
    outer = _outer(tensor, map(inverse, steps[::-1]), name)
    return TensorPlan.model_construct(inner=tensor.inner, outer=outer, slot=slot, steps=steps)


def output_plan(tensor: ResolvedOutput, name: str, slot: int) -> TensorPlan:
    steps = tuple(output_steps(tensor))
    outer = _outer(tensor, steps, name)
    return TensorPlan.model_construct(inner=tensor.inner, outer=outer, slot=slot, steps=steps)


def removed(tensor: ResolvedTensor, fill: Fill | None = None) -> TensorPlan:
    return TensorPlan.model_construct(inner=tensor.inner, fill=fill)


def input_steps(tensor: ResolvedInput) -> Iterator[Step]:
    """From the caller to the model: `dtype`, the axes, `color`, then `normalize`."""
    rules, own, channel = tensor.rules, tensor.inner.dtype, tensor.channel_axis
    given = rules.dtype or own
    scaling = _normalize(tensor)
    working = _working_type(scaling, given, own) if scaling else own
    if _may_wrap(given, working):  # it saturates on its way through a float
        yield Cast(given, "float32")
        given = "float32"
    yield from _cast(given, working)
    yield from map(inverse, reversed(list(_axes(tensor, list(range(tensor.rank))))))
    if (
        rules.color
        and rules.color.boundary not in (None, rules.color.model)
        and channel is not None
    ):
        yield Reverse(channel, 3)
    if scaling:
        yield Normalize(scaling, channel, tensor.rank, working)
    yield from _cast(working, own)


def output_steps(tensor: ResolvedOutput) -> Iterator[Step]:
    """From the model to the caller: `select`, `postprocess`, the axes, then `dtype`."""
    left, dtype = list(range(tensor.rank)), tensor.inner.dtype
    for axis, each in _selections(tensor):
        if isinstance(each, Span):
            yield Slice(left.index(axis), each.start, each.stop, tensor.shape[axis])
        else:
            yield Pick(left.index(axis), each)
            left.remove(axis)
    if tensor.postprocess:
        function, axis = tensor.postprocess
        yield Apply(function, left.index(axis) if axis >= 0 else 0, len(left))
        if tensor.rules.gives_indices:
            left.remove(axis)
    yield from _axes(tensor, left)
    dtype = "int64" if tensor.rules.gives_indices else dtype
    yield from _cast(dtype, tensor.rules.dtype or dtype)


def recorded(tensor: ResolvedTensor) -> dict[str, Any]:
    """What a contract says of the tensor, besides its name, dtype and shape."""
    facts: dict[str, Any] = {}
    if (letters := tensor.letters) is not None:
        layout = "".join("1" if axis is None else letters[axis] for axis in tensor.order)
        facts |= {"layout": layout, "model_layout": letters if letters != layout else None}
    if isinstance(tensor, ResolvedOutput):
        facts |= {"select": FrozenDict(_selections(tensor)), "postprocess": tensor.postprocess}
    if isinstance(tensor, ResolvedInput):
        if color := tensor.rules.color:
            given = color.boundary or color.model
            facts |= {"color": given, "model_color": color.model if color.model != given else None}
        if tensor.channel_axis is not None and tensor.channel_axis in tensor.order:
            facts["channel_axis"] = tensor.order.index(tensor.channel_axis)
        facts["normalize"] = tensor.rules.normalize
    return facts


def _outer(tensor: ResolvedTensor, outwards: Iterable[Step], name: str) -> TensorSignature:
    inner = tensor.inner
    dtype, shape, proven = inner.dtype, inner.shape, inner.without_claims().shape
    for step in outwards:
        dtype = dtype_after(step, dtype)
        shape, proven = shape_after(step, shape), shape_after(step, proven)
    claimed = tuple(axis for axis, dim in enumerate(proven) if dim != shape[axis])
    return TensorSignature.model_construct(
        name=name, dtype=dtype, shape=shape, claimed=claimed, **recorded(tensor)
    )


def _selections(tensor: ResolvedOutput) -> Iterator[tuple[int, Selection]]:
    """Those that leave something out, each in one spelling."""
    for axis, each in tensor.selections.items():
        size = tensor.inner.without_claims().shape[axis]
        if isinstance(each, int) and isinstance(size, int):
            yield axis, each % (size or 1)
        elif not isinstance(each, Span):
            yield axis, each
        elif size is None or tensor.shape[axis] != size:
            yield axis, Span(each.start or None, each.stop)


def _axes(tensor: ResolvedTensor, left: list[int]) -> Iterator[Step]:
    """From the model's axes that are `left` to the boundary's, in as few steps as can be."""
    # An axis of 1 that would be dropped can stand in for one that would be added.
    spare = (axis for axis in left if axis not in tensor.order and tensor.shape[axis] == 1)
    order = [next(spare, None) if axis is None else axis for axis in tensor.order]
    staying = (axis for axis in order if axis is not None)
    moved = [next(staying) if axis in order else axis for axis in left]
    if moved != left:
        yield Transpose(tuple(map(left.index, moved)))
    if dropped := tuple(i for i, axis in enumerate(left) if axis not in order):
        yield DropAxes(dropped)
    if added := tuple(i for i, axis in enumerate(order) if axis is None):
        yield AddAxes(added)


def _normalize(tensor: ResolvedInput) -> Normalization | None:
    """Where it changes anything."""
    normalize = tensor.rules.normalize
    if normalize is None or tensor.inner.dtype not in FLOATS:
        return None
    return None if normalize.affine == ((1,), (0,)) else normalize


def _working_type(scaling: Normalization, given: str, own: str) -> str:
    """The model's own, unless a sample would overflow or lose its digits before it is scaled."""
    if scaling.is_far_from_zero and counts_to(given) > counts_to("float32"):
        return "float64"
    if not (count := greatest_count(own)):
        return own
    is_tiny = min(map(abs, scaling.affine[0])) < 2**-14  # a subnormal float16
    is_wide = counts_to(given) > count
    return "float32" if is_wide or is_tiny or scaling.is_far_from_zero else own


def _may_wrap(source: str, target: str) -> bool:
    """Whether a caller's integer may pass a type of 8 or 16 bits."""
    if source not in INTEGER_RANGES or target not in ("int8", "uint8", "int16", "uint16"):
        return False
    (low, high), (least, greatest) = INTEGER_RANGES[source], INTEGER_RANGES[target]
    return bool(low < least or high > greatest)


def _cast(source: str, target: str) -> Iterator[Step]:
    if source != target:
        yield Cast(source, target)
