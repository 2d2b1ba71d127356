"""Prepares the inputs that every exporter of a torch module starts from."""

from __future__ import annotations

from dataclasses import replace

import torch

from remodeler.appliers.arrays import example_at_boundary
from remodeler.appliers.pytorch.tensors import to_tensor
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import span
from remodeler.dims import Sizes
from remodeler.model.plan import SubnetPlan
from remodeler.providers.pytorch.source import TorchSource
from remodeler.verification.decoding import with_decoding
from remodeler.verification.ranking import detection_slots
from remodeler.verification.sampler import tracing_sizes


def tracing_example(
    source: TorchSource, plan: SubnetPlan, sizes: Sizes | None = None
) -> tuple[torch.Tensor, ...]:
    """The boundary's inputs; by default at sizes that the source takes and no tracer freezes."""
    arrays = example_at_boundary(plan, source.examples, sizes or tracing_sizes(plan, source))
    devices = [source.call.devices[i] for i, _ in plan.passed]
    return tuple(map(to_tensor, arrays, devices))


def sizes_past_one(source: TorchSource, plan: SubnetPlan) -> Sizes:
    """torch.export freezes a size of 1, and each row of `enumerated_sizes` may have one."""
    sizes = dict(tracing_sizes(plan, source))
    for name, allowed in Contract(plan.final).ranges.items():
        if sizes[name] < 2 and allowed.values:
            sizes[name] = min((n for n in allowed.values if n > 1), default=sizes[name])
    return sizes


def without_loops(plan: SubnetPlan) -> SubnetPlan:
    """For a converter that takes none, each round of suppressing boxes is written out."""
    for step in detection_slots(plan).values():
        return with_decoding(plan, replace(step.decoding, is_unrolled=True))
    return plan


def copies(example: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    """For one trace, since a module may change its inputs in place."""
    return tuple(tensor.clone() for tensor in example)


def varying_axes(plan: SubnetPlan) -> list[list[int]]:
    """For each input at the boundary, the axes that can have more than one size."""
    contract = Contract(plan.final)
    return [
        [i for i, dim in enumerate(tensor.shape) if dim and len(set(span(contract, dim))) > 1]
        for tensor in plan.final.inputs
    ]
