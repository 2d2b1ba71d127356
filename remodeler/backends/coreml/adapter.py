"""Adapts the plan's boundary to Core ML's in the graph, and back again for verification."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain

import torch

from remodeler.appliers.arrays import cast
from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.steps import saturated
from remodeler.appliers.pytorch.tensors import dtype_name, torch_dtype
from remodeler.backends.coreml.images import as_planes, from_planes, planes_as, to_planes
from remodeler.backends.coreml.writes import PlainWrites
from remodeler.backends.respelling.table import Converter, respelling_for
from remodeler.backends.trace_inputs import without_loops
from remodeler.model.dtypes import FLOATS
from remodeler.model.plan import SubnetPlan, TensorPlan
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.steps import Cast, Step
from remodeler.providers.pytorch.source import TorchSource
from remodeler.targets.coreml_images import image_axes
from remodeler.torch_internals import is_jit_tracing
from remodeler.verification.subjects import Runtime


class Adapter(torch.nn.Module):
    """A remodelled module with the types and ranks of `outer`."""

    def __init__(self, source: TorchSource, plan: SubnetPlan, outer: SubnetSignature) -> None:
        super().__init__()
        self.remodeled, self.outer = source.traceable(_within_int32(without_loops(plan))), outer
        self._takes_floats = [own.inner.dtype in FLOATS for _, own in plan.passed]

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inner, outer = self.remodeled.signature, self.outer
        copies = [each.clone() for each in inputs]  # a package cannot change its inputs
        with (
            PlainWrites()
            if is_jit_tracing()
            else nullcontext(),  # torch.export sees to them itself
            respelling_for(Converter.COREML),
        ):
            results = self.remodeled(
                *map(_given, copies, outer.inputs, inner.inputs, self._takes_floats)
            )
            # coremltools names an output by renaming its value, which goes wrong where that value
            # is also an input or another output. It sees through `clone`, but not through this.
            converted = map(_taken, results, inner.outputs, outer.outputs)
            return tuple(each * 1 for each in converted)


def _within_int32(plan: SubnetPlan) -> SubnetPlan:
    """Core ML has no wider integers, so floats saturate there. An output's cast is left to us."""

    def narrowed(step: Step) -> tuple[Step, ...]:
        if isinstance(step, Cast) and step.saturates and step.target == "int64":
            return Cast(step.source, "int32"), Cast("int32", "int64")
        return (step,)

    def with_steps(own: TensorPlan, steps: Iterable[Step]) -> TensorPlan:
        return own.model_copy(update={"steps": tuple(steps)})

    inputs = (with_steps(own, chain(*map(narrowed, own.steps))) for own in plan.inputs)
    outputs = (
        with_steps(own, (s for s in own.steps if not (isinstance(s, Cast) and s.saturates)))
        for own in plan.outputs
    )
    return plan.model_copy(update={"inputs": tuple(inputs), "outputs": tuple(outputs)})


def _taken(tensor: torch.Tensor, inner: TensorSignature, outer: TensorSignature) -> torch.Tensor:
    if axes := image_axes(outer):  # whole numbers, since Core ML would round a fraction
        pixels = saturated(tensor.float(), "uint8", stored_as="int32")
        return as_planes(pixels.float(), axes)
    if Cast(dtype_name(tensor.dtype), inner.dtype).saturates:
        tensor = saturated(tensor, inner.dtype, stored_as="int32").to(torch_dtype(outer.dtype))
    return _converted(tensor, inner, outer)


def _given(
    tensor: torch.Tensor, outer: TensorSignature, inner: TensorSignature, takes_floats: bool
) -> torch.Tensor:
    if not (axes := image_axes(outer)):  # a resize picks its pixels in Core ML's own type
        return tensor if inner.resize else _converted(tensor, outer, inner)
    pixels = from_planes(tensor, axes, len(inner.shape))
    return (
        pixels if takes_floats or inner.resize else pixels.to(torch.uint8)
    )  # else the wrapper would cast it back


def _converted(tensor: torch.Tensor, old: TensorSignature, new: TensorSignature) -> torch.Tensor:
    if old.dtype != new.dtype:
        tensor = tensor.to(torch_dtype(new.dtype))
    if old.shape == new.shape:
        return tensor
    return tensor.reshape(1) if new.shape else tensor.select(0, 0)


def as_planned(runtime: Runtime, outer: SubnetSignature, final: SubnetSignature) -> Runtime:
    """A runtime with the boundary `outer`, as one with the plan's."""

    def run(arrays: Sequence[Array]) -> list[Array]:
        results = runtime(program_inputs(arrays, outer, final))
        return [
            planes_as(array, axes, len(new.shape))
            if (axes := image_axes(new))
            else _converted_array(array, old, new)
            for array, old, new in zip(results, outer.outputs, final.outputs, strict=True)
        ]

    return run


def program_inputs(
    arrays: Sequence[Array], outer: SubnetSignature, final: SubnetSignature
) -> list[Array]:
    return list(map(_converted_array, arrays, final.inputs, outer.inputs))


def _converted_array(array: Array, old: TensorSignature, new: TensorSignature) -> Array:
    if axes := image_axes(new):
        return to_planes(array, axes)
    # Python's binding of Core ML widens float16, so the declared type is held in the spec instead.
    array = cast(array, new.dtype)
    return array if old.shape == new.shape else array.reshape((1,) * len(new.shape))
