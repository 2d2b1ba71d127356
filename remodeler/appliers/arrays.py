"""A plan, applied to arrays: the example at the boundary, and what verification compares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from remodeler.appliers.examples import Array, Examples
from remodeler.dims import Sizes, evaluate, name_of
from remodeler.model.dtypes import is_container
from remodeler.model.errors import ContractError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import shape_text
from remodeler.model.spelling import quoted
from remodeler.model.steps import AddAxes, Cast, DropAxes, Step, inverse


def raw_sizes(plan: SubnetPlan, sizes: Mapping[str, int]) -> Sizes:
    return {name: evaluate(dim, sizes) for name, dim in plan.sizes.items()}


def final_sizes(plan: SubnetPlan, sizes: Mapping[str, int]) -> Sizes:
    """Sizes by RAW symbol, under their FINAL names. Of symbols made one, the first counts."""
    found: Sizes = {}
    for raw, dim in plan.sizes.items():
        if raw in sizes and (name := name_of(dim)):
            found.setdefault(name, sizes[raw])
    return found


def example_at_boundary(plan: SubnetPlan, examples: Examples, sizes: Sizes) -> list[Array]:
    pinned = [name for name, dim in plan.sizes.items() if isinstance(dim, int)]
    return at_boundary(plan, examples.resized(raw_sizes(plan, sizes), padded=pinned))


def trial_inputs(
    plan: SubnetPlan, examples: Examples, sizes: Sizes
) -> Iterator[tuple[list[Array], list[Array]]]:
    """Sets of inputs to try in turn, each as the boundary takes it and as the model gets it."""
    for raw in examples.candidates(raw_sizes(plan, sizes)):
        boundary = at_boundary(plan, raw)
        yield boundary, at_model(plan, boundary, sizes)


def contrary_inputs(
    plan: SubnetPlan, examples: Examples, sizes: Sizes, name: str
) -> tuple[list[Array], list[Array]]:
    boundary = at_boundary(plan, examples.contrary(raw_sizes(plan, sizes), name))
    return boundary, at_model(plan, boundary, sizes)


def made_up_settings(plan: SubnetPlan, examples: Examples) -> list[str]:
    """A note for each setting that runs had to guess, since a model may branch on it."""
    return [
        f"{quoted(own.inner.name)} was given the made-up value {array.tolist()}; "
        "`--input` or `constant` gives it a real one"
        for own, array in zip(plan.inputs, examples.arrays, strict=True)
        if own.slot is not None and own.inner.name in examples.made_up
    ]


def at_boundary(plan: SubnetPlan, raw: Sequence[Array]) -> list[Array]:
    """Valid inputs for the boundary, as near as can be to these inputs of the model."""
    return [_through(map(inverse, own.steps[::-1]), raw[i], {}) for i, own in plan.passed]


def at_model(plan: SubnetPlan, boundary: Sequence[Array], sizes: Sizes) -> list[Array]:
    """What the model is meant to get for these inputs."""
    arrays = []
    for own in plan.inputs:
        if fill := own.fill:
            value = fill.constant if fill.size is None else evaluate(fill.size, sizes)
            shape = [evaluate(dim or 0, sizes) for dim in own.inner.shape]
            array = np.broadcast_to(np.array(value), shape)
        else:
            array = _through(own.steps, boundary[own.slot or 0], sizes)
        arrays.append(array if is_container(own.inner.dtype) else array.astype(own.inner.dtype))
    return arrays


def expected_outputs(plan: SubnetPlan, results: Sequence[Array], sizes: Sizes) -> list[Array]:
    """The boundary's outputs for the model's `results`, before the cast, which may lose values.

    Raises `ContractError` for a result whose shape the plan does not fit.
    """
    outputs = []
    for i, own in plan.kept:
        try:
            steps = (step for step in own.steps if not isinstance(step, Cast))
            outputs.append(_through(steps, results[i], sizes))
        except (ValueError, IndexError) as error:
            raise ContractError(
                f"output {quoted(own.inner.name)} has shape {shape_text(results[i].shape)} in the "
                f"source, so {error}"
            ) from None
    return outputs


def _through(steps: Iterable[Step], array: Array, sizes: Sizes) -> Array:
    for step in steps:
        array = np.asarray(_applied(step, array, sizes))
    return array


def _applied(step: Step, array: Array, sizes: Sizes) -> Array:
    match step:
        case Cast(_, target):
            return array.astype(target)
        case AddAxes(axes):
            return np.expand_dims(array, axes)
        case DropAxes(axes):
            if wide := [axis for axis in axes if array.shape[axis] != 1]:
                raise ValueError(f"axis {wide[0]} cannot be collapsed")
            return array.squeeze(axes)
