"""What every exporter of a torch module starts from."""

from __future__ import annotations

import torch

from remodeler.appliers.arrays import example_at_boundary
from remodeler.appliers.pytorch.tensors import to_tensor
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import span
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.source import TorchSource
from remodeler.verification.verify import tracing_sizes


def tracing_example(source: TorchSource, plan: SubnetPlan) -> tuple[torch.Tensor, ...]:
    """The boundary's inputs, at sizes that the source takes and that no tracer freezes."""
    if source.call.is_meta:
        raise RemodelerError(
            f"subnet {quoted(plan.raw.name)} is on the meta device and has no weights: "
            "it can be locked and checked, but not exported"
        )
    arrays = example_at_boundary(plan, source.examples, tracing_sizes(plan, source))
    pairs = zip(plan.inputs, source.call.devices, strict=True)
    devices = [device for own, device in pairs if own.slot is not None]
    return tuple(map(to_tensor, arrays, devices))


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


def torchscript_notes(source: TorchSource) -> list[str]:
    if not source.doubt:
        return []
    return [
        f"{source.doubt}; TorchScript follows the path that one example takes, "
        "so a branch on values that verification did not reach is not in the export"
    ]
