"""Applies a plan to arrays, for the boundary's example and for what verification compares."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, assert_never

import numpy as np

from remodeler.appliers.boxes import as_results, best_boxes, pictures
from remodeler.appliers.examples import Array, Examples
from remodeler.appliers.pixels import resized
from remodeler.dims import Sizes, evaluate, name_of
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES, is_container
from remodeler.model.errors import ContractError
from remodeler.model.frozen import EMPTY
from remodeler.model.plan import SubnetPlan, TensorPlan
from remodeler.model.signature import shape_text
from remodeler.model.spelling import quoted
from remodeler.model.steps import (
    AddAxes,
    Apply,
    Arithmetic,
    Cast,
    Clip,
    Decoding,
    Detect,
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
    inverse,
)


def raw_sizes(plan: SubnetPlan, sizes: Mapping[str, int]) -> Sizes:
    return {name: evaluate(dim, sizes) for name, dim in plan.sizes.items()}


def final_sizes(plan: SubnetPlan, sizes: Mapping[str, int]) -> Sizes:
    """Sizes by RAW symbol, under their FINAL names. Of symbols made one, the first counts."""
    found: Sizes = {}
    for raw, dim in plan.sizes.items():
        if raw in sizes and (name := name_of(dim)):
            found.setdefault(name, sizes[raw])
    return _frame_sizes(plan) | found


def _frame_sizes(plan: SubnetPlan) -> Sizes:
    """No example has a frame. This one is larger than the model's size, and of another aspect."""
    steps = (step for own in plan.inputs for step in own.steps if isinstance(step, Resize))
    return {
        name: evaluate(side.size, {}) * quarters // 4 + 1
        for step in steps
        for side, quarters in zip(step.sides, (5, 7), strict=True)
        if (name := name_of(side.source))
    }


def example_at_boundary(plan: SubnetPlan, examples: Examples, sizes: Sizes) -> list[Array]:
    pinned = [name for name, dim in plan.sizes.items() if isinstance(dim, int)]
    raw = examples.resized(raw_sizes(plan, sizes), pinned)
    return at_boundary(plan, raw, examples.verbatim, sizes)


def trial_inputs(
    plan: SubnetPlan, examples: Examples, sizes: Sizes, seed: int = 0
) -> Iterator[tuple[list[Array], list[Array]]]:
    """Sets of inputs to try in turn, each as the boundary takes it and as the model gets it."""
    for raw in examples.candidates(raw_sizes(plan, sizes), seed):
        boundary = at_boundary(plan, raw, examples.verbatim, sizes)
        yield boundary, at_model(plan, boundary, sizes)


def contrary_inputs(
    plan: SubnetPlan, examples: Examples, sizes: Sizes, name: str
) -> tuple[list[Array], list[Array]]:
    raw = examples.contrary(raw_sizes(plan, sizes), name)
    boundary = at_boundary(plan, raw, examples.verbatim, sizes)
    return boundary, at_model(plan, boundary, sizes)


def made_up_settings(plan: SubnetPlan, examples: Examples) -> list[str]:
    """A note for each setting that runs had to guess, since a model may branch on it."""
    return [
        f"{quoted(own.inner.name)} was given the made-up value {array.tolist()}; "
        "`--input` or `constant` gives it a real one"
        for own, array in zip(plan.inputs, examples.arrays, strict=True)
        if own.slot is not None and own.inner.name in examples.made_up
    ]


def unscaled_images(plan: SubnetPlan) -> list[str]:
    """A note for each input whose bytes reach a model of floats as they are."""
    return [
        f"{quoted(outer.name)} is cast from uint8 with no `normalize`, so the model gets 0 to 255; "
        "most models expect `normalize: {divide_by: 255}` or more"
        for (_, own), outer in zip(plan.passed, plan.final.inputs, strict=True)
        if outer.dtype == "uint8" and own.inner.dtype in FLOATS and outer.normalize is None
    ]


def at_boundary(
    plan: SubnetPlan,
    raw: Sequence[Array],
    exact: Collection[str] = (),
    sizes: Mapping[str, int] = EMPTY,
) -> list[Array]:
    """Valid inputs for the boundary, as near as can be to these inputs of the model.

    Bytes in front of floats are an image, so they are stretched to span 0 to 255, unless the input
    is named in `exact`. `sizes` give those of a frame that is resized.
    """
    arrays, call = [], Operands(_frame_sizes(plan) | dict(sizes))
    for (i, own), outer in zip(plan.passed, plan.final.inputs, strict=True):
        array = raw[i]
        for step in _with_casts_apart(reversed(own.steps)):
            if isinstance(step, Normalize):
                divide_by, mean, std = _parts(step)
                array = np.asarray((array.astype(np.float64) * std + mean) * divide_by)
            elif isinstance(step, Cast) and step.target in FLOATS and step.source in INTEGER_RANGES:
                is_image = step.source == "uint8" and own.inner.name not in exact
                array = _whole(_stretched(array) if is_image else array, step.source)
            else:
                array = call.through([inverse(step)], array)
        dtype = outer.dtype if own.steps else array.dtype
        arrays.append(array.astype(dtype, order="C", copy=bool(own.steps)))
    return arrays


def _with_casts_apart(steps: Iterable[Step]) -> Iterator[Step]:
    """For steps in reverse, where a resize is undone before the cast that it holds."""
    for step in steps:
        if isinstance(step, Resize):
            yield from (replace(step, source=step.target), Cast(step.source, step.target))
        else:
            yield step


def first_states(plan: SubnetPlan, source: Any) -> dict[str, Array]:
    """The values that the buffers of `source.state` start with, as the boundary takes them."""
    if not plan.final.stored_states:
        return {}
    first, given = source.first_states, plan.final.stored_states
    raw = [
        first.get(t.name, array)
        for t, array in zip(plan.raw.inputs, source.examples.arrays, strict=True)
    ]
    lifted = tuple(
        own if own.inner.name in first else own.model_copy(update={"steps": ()})
        for own in plan.inputs
    )
    arrays = at_boundary(plan.model_copy(update={"inputs": lifted}), raw, first)
    return {t.name: a for t, a in zip(plan.final.inputs, arrays, strict=True) if t.name in given}


def _stretched(array: Array) -> Array:
    values = np.asarray(np.nan_to_num(array.astype(np.float32)), np.float64)
    spread = np.ptp(values) if values.size else 0
    return np.asarray((values - values.min()) * (255 / spread)) if spread else values


def _whole(array: Array, dtype: str) -> Array:
    return saturated(np.rint(array.astype(np.float64)), dtype)


def cast(array: Array, dtype: str) -> Array:
    """The array as the registry's `dtype` gives it."""
    saturates = Cast(array.dtype.name, dtype).saturates
    return saturated(array, dtype) if saturates else array.astype(dtype)


def saturated(array: Array, dtype: str) -> Array:
    """Floats as integers: cut towards 0, held within the type's range, and 0 for NaN."""
    least, greatest = INTEGER_RANGES[dtype]
    values = np.maximum(np.nan_to_num(array.astype(np.float64)), least)
    fits = values < float(greatest + 1)  # a power of two is exact, where `greatest` may not be
    return np.where(fits, np.where(fits, values, 0).astype(dtype), np.array(greatest, dtype))


def at_model(
    plan: SubnetPlan, boundary: Sequence[Array], sizes: Sizes, nudge: float = 0
) -> list[Array]:
    """What the model is meant to get for these inputs. Those with no steps are not copied.

    `nudge` is added before a rounding.
    """
    arrays = []
    for own in plan.inputs:
        if fill := own.fill:
            value = fill.constant if fill.size is None else evaluate(fill.size, sizes)
            shape = [evaluate(dim or 0, sizes) for dim in own.inner.shape]
            array = np.broadcast_to(np.array(value), shape)
        else:
            array = Operands(sizes, nudge=nudge).through(own.steps, boundary[own.slot or 0])
        if not is_container(own.inner.dtype):
            array = array.astype(own.inner.dtype, order="C", copy=bool(own.fill or own.steps))
        arrays.append(array)
    return arrays


def expected_outputs(
    plan: SubnetPlan, results: Sequence[Array], sizes: Sizes, inputs: Sequence[Array] = ()
) -> list[Array]:
    """The boundary's outputs for the model's `results`, before the cast, which may lose values.

    `inputs` are the model's, of which a masked mean reads one.
    Raises `ContractError` for a result whose shape the plan does not fit.
    """
    outputs, call = [], Operands(sizes, inputs, results)
    for i, own in plan.kept:
        try:
            outputs.append(call.through(_before_cast(own), results[i]))
        except (ValueError, IndexError) as error:
            raise ContractError(
                f"output {quoted(own.inner.name)} has shape {shape_text(results[i].shape)} in the "
                f"source, so {error}"
            ) from None
    return outputs


def _before_cast(own: TensorPlan) -> Sequence[Step]:
    """A cast back to the model's own type is none of the registry's."""
    last = own.steps[-1] if own.steps else None
    if isinstance(last, Cast) and not (last.source in FLOATS and last.target == own.inner.dtype):
        return own.steps[:-1]
    return own.steps


@dataclass
class Operands:
    """What a step may read besides its own tensor: the sizes, and the model's other tensors."""

    sizes: Sizes
    inputs: Sequence[Array] = ()
    results: Sequence[Array] = ()
    nudge: float = 0
    _detected: list[Array] = field(default_factory=list)

    def through(self, steps: Iterable[Step], array: Array) -> Array:
        for step in steps:
            array = np.asarray(_applied(step, array, self))
        return array

    def result(self, operand: Operand) -> Array:
        return self.through(operand.steps, self.results[operand.position])

    def detected(self, how: Decoding) -> list[Array]:
        if not self._detected:
            rows = pictures(how, self.result, self.sizes)
            self._detected = as_results(how, ((row, best_boxes(how, row)) for row in rows))
        return self._detected


def _applied(step: Step, array: Array, call: Operands) -> Array:
    sizes = call.sizes
    match step:
        case Cast(_, target):
            return cast(array, target)
        case AddAxes(axes):
            return np.expand_dims(array, axes)
        case DropAxes(axes):
            if wide := [axis for axis in axes if array.shape[axis] != 1]:
                raise ValueError(f"axis {wide[0]} cannot be collapsed")
            return array.squeeze(axes)
        case Transpose(order):
            return array.transpose(order)
        case Reverse(axis):
            return np.flip(array, axis)
        case Normalize():
            divide_by, mean, std = _parts(step)
            return np.array((array.astype(np.float64) / divide_by - mean) / std, step.dtype)
        case Pick(axis, index):
            place = evaluate(index, sizes)
            if not -array.shape[axis] <= place < array.shape[axis]:
                raise ValueError(f"it has no place {place} to select")
            return np.asarray(array.take(place, axis))
        case Slice(axis, start, stop):
            ends = (None if end is None else evaluate(end, sizes) for end in (start, stop))
            return array[(slice(None),) * axis + (slice(*ends),)]
        case Apply("argmax", axis):
            return np.asarray(array.astype(np.float64).argmax(axis), np.int64)
        case Resize():
            return resized(step, array, sizes)
        case Arithmetic(op, number):
            with np.errstate(all="ignore"):
                return np.array(array * number if op == "Mul" else array + number, array.dtype)
        case Clip(least, greatest):
            return np.array(np.clip(array, least, greatest), array.dtype)
        case Mean(axis, _, mask):
            counted = call.through(mask.steps, call.inputs[mask.position]) if mask else np.True_
            counted = np.broadcast_to(counted, array.shape)
            total = array.sum(axis, np.float64, where=counted)
            return np.array(total / np.maximum(counted.sum(axis), 1), array.dtype)
        case TopK(axis, count, part):
            ranked = np.argsort(-array.astype(np.float64), axis, kind="stable")
            places = ranked.take(range(count), axis).astype(np.int64)
            return places if part else np.take_along_axis(array, places, axis)
        case Detect(how, part):
            return call.detected(how)[part]
        case Apply("round"):
            return np.array(np.rint(array + call.nudge), array.dtype)
        case Apply(function, axis):
            with np.errstate(all="ignore"):
                return np.array(_computed(function, array.astype(np.float64), axis), array.dtype)
        case _:
            assert_never(step)


def _parts(step: Normalize) -> list[Array]:
    return [np.reshape(part, step.shape_of(part)) for part in step.by.parts.values()]


def _computed(function: str, x: Array, axis: int) -> Array:
    if function == "sigmoid":
        return np.asarray(1 / (1 + np.exp(-x)))
    if function == "l2_normalize":
        return np.asarray(x / np.maximum(np.linalg.norm(x, axis=axis, keepdims=True), 1e-12))
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    logs: Array = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return {"log_softmax": logs, "softmax": np.exp(logs)}[function]
