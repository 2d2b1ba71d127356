"""Prepares the module that a phone's converter traces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from remodeler.backends.trace_inputs import (
    copies,
    sizes_past_one,
    tracing_example,
    varying_axes,
    without_loops,
)
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import span
from remodeler.model.plan import SubnetPlan
from remodeler.model.steps import Cast, Normalize, Reverse, Step, Transpose
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.source import TorchSource
from remodeler.torch_internals import write_count


class Traceable(NamedTuple):
    module: torch.nn.Module
    example: tuple[torch.Tensor, ...]
    dynamic_shapes: Any


class _Wrapper(torch.nn.Module):
    """A converter would write a change of an input back into the app's buffer, or drop it."""

    def __init__(self, remodeled: torch.nn.Module, changed: Sequence[bool]) -> None:
        super().__init__()
        self.remodeled, self._changed, self.training = remodeled, changed, False

    def forward(self, *inputs: torch.Tensor) -> Any:
        pairs = zip(inputs, self._changed, strict=True)
        return self.remodeled(*(x.clone() if is_changed else x for x, is_changed in pairs))


def traceable(source: TorchSource, plan: SubnetPlan) -> Traceable:
    inputs = tuple(
        own.model_copy(update={"steps": _transposed_last(own.steps)}) for own in plan.inputs
    )
    module = source.traceable(without_loops(plan).model_copy(update={"inputs": inputs}))
    example = tracing_example(source, plan, sizes_past_one(source, plan))
    given = copies(example)
    counts = list(map(write_count, given))
    with restored(module), silenced():
        source.remodeled(plan)(*given)
    changed = [write_count(x) != count for x, count in zip(given, counts, strict=True)]
    contract, auto = Contract(plan.final), torch.export.Dim.AUTO
    shapes = tuple(
        {axis: auto(max=span(contract, tensor.shape[axis]).greatest) for axis in axes}
        for tensor, axes in zip(plan.final.inputs, varying_axes(plan), strict=True)
    )
    return Traceable(_Wrapper(module, changed), example, (shapes,) if any(shapes) else None)


def _transposed_last(steps: Sequence[Step]) -> tuple[Step, ...]:
    """XNNPACK convolves with channels last. Its transposition and ours cancel only side by side."""
    moved = list(steps)
    for i in range(len(moved) - 1):
        first, second = moved[i : i + 2]
        if not isinstance(first, Transpose):
            continue
        if isinstance(second, Reverse | Normalize) and second.axis is not None:
            moved[i : i + 2] = replace(second, axis=first.order[second.axis]), first
        elif isinstance(second, Cast | Normalize):
            moved[i : i + 2] = second, first
    return tuple(moved)
