"""A tensor's steps, as calls that are chosen once so that `forward` only makes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import torch

from remodeler.appliers.pytorch.tensors import torch_dtype
from remodeler.model.steps import AddAxes, Cast, DropAxes, Step

# `function(tensor, argument)`.
Op: TypeAlias = tuple[Callable[[torch.Tensor, Any], torch.Tensor], Any]


def ops_for(steps: Iterable[Step], *, is_traced: bool) -> tuple[Op, ...]:
    return tuple(op for step in steps for op in _ops(step, is_traced))


def _ops(step: Step, is_traced: bool) -> Iterator[Op]:
    match step:
        case Cast(_, target):
            yield torch.Tensor.to, torch_dtype(target)
        case AddAxes(axes):
            yield from ((torch.Tensor.unsqueeze, axis) for axis in axes)
        case DropAxes(axes):
            # Exporters turn `squeeze` into a branch on the size. `select` hides an axis that is
            # not 1, which verification finds, since it runs the unwrapped model.
            yield from ((_first if is_traced else torch.Tensor.squeeze, a) for a in axes[::-1])


def _first(tensor: torch.Tensor, axis: int) -> torch.Tensor:
    return tensor.select(axis, 0)
