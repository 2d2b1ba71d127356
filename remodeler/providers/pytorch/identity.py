"""A subnet that gives its inputs as its outputs, so that a plan's steps can be exported alone."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import to_tensor
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet


class _Identity(torch.nn.Module):
    def forward(self, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(tensor.clone() for tensor in given)


def identity_source(example: Sequence[Array]) -> TorchSource:
    """Its shapes are static."""
    tensors = tuple(to_tensor(array, torch.device("cpu")) for array in example)
    return TorchSource("model", Subnet(_Identity().eval(), tensors, axes={}))
