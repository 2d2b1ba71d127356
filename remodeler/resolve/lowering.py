"""Lowers a tensor's keys to steps. Only here does a key get its meaning for values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf
from typing import Any

from remodeler.model.detections import DEFAULT_LIMIT, Detections
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES, counts_to, greatest_count
from remodeler.model.frozen import FrozenDict
from remodeler.model.plan import TensorPlan
from remodeler.model.postprocess import Postprocess
from remodeler.model.resizing import Side
from remodeler.model.signature import Fill, TensorSignature
from remodeler.model.steps import (
    AddAxes,
    Apply,
    Arithmetic,
    Cast,
    Clip,
    Decoding,
    DropAxes,
    Mean,
    Normalize,
    Operand,
    Pick,
    Resize,
    Reverse,
    Slice,
    Step,
    TopK,
    Transpose,
    dtype_after,
    inverse,
    shape_after,
)
from remodeler.model.transforms import Normalization, Selection, Span
from remodeler.resolve.detections import ResolvedCandidates, resolved_candidates
from remodeler.resolve.limits import Limits
from remodeler.resolve.tensor import ResolvedInput, ResolvedOutput, ResolvedTensor

# float16 overflows in their sums, and has no number as small as a norm's floor.
_IN_FLOAT32 = ("mean", "l2_normalize", "scale", "offset", "clip", "round")


def input_plan(tensor: ResolvedInput, name: str, slot: int) -> TensorPlan:
    steps = tuple(input_steps(tensor))
    outer = _outer(tensor, map(inverse, steps[::-1]), name)
    return TensorPlan.model_construct(inner=tensor.inner, outer=outer, slot=slot, steps=steps)


def output_plan(tensor: ResolvedOutput, name: str, slot: int) -> TensorPlan:
    steps = tuple(output_steps(tensor))
    outer = _outer(tensor, steps, name)
    return TensorPlan.model_construct(inner=tensor.inner, outer=outer, slot=slot, steps=steps)


def indices_plan(tensor: ResolvedOutput, name: str, slot: int) -> TensorPlan:
    """For the output that follows one with a `top_k`."""
    steps = tuple(output_steps(tensor, as_indices=True))
    functions = [entry.function for entry in tensor.postprocess]
    ranking = tensor.postprocess[: functions.index("top_k") + 1] if "top_k" in functions else None
    facts = {"postprocess": ranking, "color": None, "model_color": None, "channel_axis": None}
    outer = _outer(tensor, steps, name).model_copy(update=facts)
    return TensorPlan.model_construct(inner=tensor.inner, outer=outer, slot=slot, steps=steps)


def removed(tensor: ResolvedTensor, fill: Fill | None = None) -> TensorPlan:
    return TensorPlan.model_construct(inner=tensor.inner, fill=fill)


def input_steps(tensor: ResolvedInput) -> Iterator[Step]:
    """From the caller to the model: `dtype`, the axes, `resize`, `color`, then `normalize`."""
    rules, own, channel = tensor.rules, tensor.inner.dtype, tensor.channel_axis
    given = rules.dtype or own
    scaling = _normalize(tensor)
    working = _working_type(scaling, given, own) if scaling else own
    axes = list(map(inverse, reversed(list(_axes(tensor, list(range(tensor.rank)))))))
    if sides := tensor.resized_sides:
        is_wide = min(counts_to(given), counts_to(own)) > counts_to("float32")
        working = "float64" if is_wide or working == "float64" else "float32"
        yield from _resizing(tensor, sides, given, working)
    else:
        if _may_wrap(given, working):  # it saturates on its way through a float
            yield Cast(given, "float32")
            given = "float32"
        yield from _cast(given, working)
    yield from axes
    if _swaps_colors(tensor) and channel is not None:
        yield Reverse(channel, 3)
    if scaling:
        yield Normalize(scaling, channel, tensor.rank, working)
    if sides and own in INTEGER_RANGES:
        yield Apply("round", 0, tensor.rank, working)
    yield from _cast(working, own)


def _resizing(
    tensor: ResolvedInput, sides: tuple[Side, Side], given: str, working: str
) -> Iterator[Step]:
    """On the caller's own axes and type, which gives the same values from far fewer moves."""
    assert tensor.rules.resize and tensor.picture_axes
    resize = tensor.rules.resize.spelt_out()
    height, width = map(tensor.order.index, tensor.picture_axes)
    order = [axis for axis in range(len(tensor.order)) if axis != width]
    order.insert(order.index(height) + 1, width)
    shape = [1 if (axis := tensor.order[i]) is None else tensor.shape[axis] or 0 for i in order]
    first, move = order.index(height), Transpose(tuple(order))
    if order != sorted(order):
        yield move
    overshoots = resize.filter == "bicubic" and given in INTEGER_RANGES and counts_to(given) < 2**24
    yield Resize(
        tuple(shape[:first]),
        sides,
        tuple(shape[first + 2 :]),
        resize.filter or "",
        bool(resize.antialias),
        resize.fill,
        INTEGER_RANGES[given] if overshoots else None,
        given,
        working,
    )
    if order != sorted(order):
        yield inverse(move)


def output_steps(tensor: ResolvedOutput, *, as_indices: bool = False) -> Iterator[Step]:
    """From the model to the caller: `select`, `postprocess`, `color`, the axes, then `dtype`."""
    left, dtype = list(range(tensor.rank)), tensor.inner.dtype
    for axis, each in _selections(tensor):
        if isinstance(each, Span):
            yield Slice(left.index(axis), each.start, each.stop, tensor.selected_shape[axis])
        else:
            yield Pick(left.index(axis), each)
            left.remove(axis)
    is_narrow = dtype in ("float16", "bfloat16")
    if is_narrow and any(entry.function in _IN_FLOAT32 for entry in tensor.postprocess):
        yield Cast(dtype, "float32")
        dtype = "float32"
    for entry in tensor.postprocess:
        step = _postprocessing(tensor, entry, left, dtype)
        if as_indices and isinstance(step, TopK):
            yield replace(step, part=1)
            yield from _colors(tensor, left)
            yield from _axes(tensor, left)
            return
        yield step
        dtype = dtype_after(step, dtype)
        if entry.drops_axis:
            left.remove(entry.axis)
    if dtype in FLOATS:
        yield from _cast(dtype, tensor.inner.dtype)
        dtype = tensor.inner.dtype
    yield from _colors(tensor, left)
    yield from _axes(tensor, left)
    yield from _cast(dtype, tensor.rules.dtype or dtype)


def _colors(tensor: ResolvedOutput, left: list[int]) -> Iterator[Step]:
    if _swaps_colors(tensor) and tensor.channel_axis is not None:
        yield Reverse(left.index(tensor.channel_axis), 3)


def _postprocessing(
    tensor: ResolvedOutput, entry: Postprocess, left: list[int], dtype: str
) -> Step:
    axis = left.index(entry.axis) if entry.axis >= 0 else 0
    match entry.function:
        case "top_k":
            return TopK(len(left) - 1, int(entry.numbers[0]), 0)
        case "scale" | "offset":
            return Arithmetic(
                "Mul" if entry.function == "scale" else "Add", entry.numbers[0], dtype
            )
        case "clip":
            return Clip(entry.numbers[0], entry.numbers[1], dtype)
        case "mean":
            return Mean(axis, dtype, _mask(tensor, entry, left))
    return Apply(entry.function, axis, len(left), dtype)


def _mask(tensor: ResolvedOutput, entry: Postprocess, left: list[int]) -> Operand | None:
    """As booleans, with the axes that are `left` of the output."""
    inputs = tensor.scope.inputs
    if entry.mask not in inputs or (along := tensor.mask_axes(entry)) is None:
        return None
    steps = list(_cast(inputs[entry.mask].dtype, "bool"))
    if dropped := tuple(i for i, axis in enumerate(along) if axis is None):
        steps.append(DropAxes(dropped))
    staying = [axis for axis in along if axis is not None]
    if staying != sorted(staying):
        steps.append(Transpose(tuple(map(staying.index, sorted(staying)))))
    if added := tuple(i for i, axis in enumerate(left) if axis not in staying):
        steps.append(AddAxes(added))
    return Operand(list(inputs).index(entry.mask), tuple(steps))


def decoding(limits: Limits, detections: Detections) -> Decoding:
    """For a block that has no error."""
    boxes, scores = (resolved_candidates(limits, p) for p in (detections.boxes, detections.scores))
    assert detections.boxes and detections.scores and boxes and scores
    assert boxes.places and scores.places
    sides: tuple[Side, ...] = ()
    if detections.image is not None:
        image = ResolvedInput(limits, detections.image)
        sizes = (image.shape[axis] or 0 for axis in image.picture_axes or ())
        sides = image.resized_sides or tuple(Side(size, size, 0, size) for size in sizes)
    activation, objectness = detections.scores.activation, None
    if (place := detections.scores.objectness) is not None:
        objectness = _candidates(scores, place, place + 1 or None, activation)
    return Decoding(
        _candidates(boxes, boxes.places.start, boxes.places.stop),
        _candidates(scores, scores.places.start, scores.places.stop, activation),
        objectness,
        detections.boxes.format or "",
        bool(detections.boxes.relative),
        sides,
        len(scores.places),
        -inf if detections.min_score is None else detections.min_score,
        detections.iou,
        bool(detections.across_classes),
        detections.limit or DEFAULT_LIMIT,
    )


def _candidates(
    part: ResolvedCandidates, start: int, stop: int | None, activation: str | None = None
) -> Operand:
    assert part.axes
    axis, rank = part.axes.own, len(part.inner.shape)
    steps = list(_cast(part.inner.dtype, "float32"))
    if activation:
        steps.append(Apply(activation, axis, rank, "float32"))
    if (start, stop) != (0, part.inner.shape[axis]):
        steps.append(Slice(axis, start, stop, None))
    if (order := [each for each in part.axes if each is not None]) != sorted(order):
        steps.append(Transpose(tuple(order)))
    if part.axes.batch is None:
        steps.append(AddAxes((0,)))
    return Operand(part.position, tuple(steps))


def _swaps_colors(tensor: ResolvedTensor) -> bool:
    color = tensor.rules.color
    return color is not None and color.boundary not in (None, color.model)


def recorded(tensor: ResolvedTensor) -> dict[str, Any]:
    """What a contract says of the tensor, besides its name, dtype and shape."""
    facts: dict[str, Any] = {}
    if (letters := tensor.letters) is not None:
        layout = "".join("1" if axis is None else letters[axis] for axis in tensor.order)
        facts |= {"layout": layout, "model_layout": letters if letters != layout else None}
    if color := tensor.rules.color:
        given = color.boundary or color.model
        facts |= {"color": given, "model_color": color.model if color.model != given else None}
    if tensor.channel_axis is not None and tensor.channel_axis in tensor.order:
        facts["channel_axis"] = tensor.order.index(tensor.channel_axis)
    if isinstance(tensor, ResolvedOutput):
        facts["select"] = FrozenDict(_selections(tensor))
        facts["postprocess"] = tensor.postprocess or None
        facts["labels"] = tensor.rules.labels.names if tensor.rules.labels else ()
    if isinstance(tensor, ResolvedInput):
        facts["normalize"] = tensor.rules.normalize
        if tensor.rules.resize and (sides := tensor.resized_sides):
            facts["resize"] = tensor.rules.resize.spelt_out()
            facts["model_size"] = tuple(side.size for side in sides)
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
        elif size is None or tensor.selected_shape[axis] != size:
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
