"""Makes the tensor that a model gets for an input that has left the boundary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from remodeler.appliers.pytorch.tensors import torch_dtype
from remodeler.dims import Sizes, evaluate
from remodeler.model.signature import Fill, TensorSignature


class Filler:
    """`like` is the slot whose device it follows; `buffer` is where a list's values are kept."""

    def __init__(
        self,
        fill: Fill,
        inner: TensorSignature,
        device: torch.device,
        like: int | None,
        buffer: str,
    ) -> None:
        self.device, self.like = device, like
        self.dtype = torch_dtype(inner.dtype)
        self.shape = [dim or 0 for dim in inner.shape]
        self.static_shape = self.shape if all(isinstance(d, int) for d in self.shape) else None
        self.bound = fill.size
        # TorchScript cannot trace a fill with `True`.
        self.constant = int(fill.constant) if isinstance(fill.constant, bool) else fill.constant
        self.buffer = buffer if isinstance(fill.constant, tuple) else None

    def __call__(
        self, owner: torch.nn.Module, inputs: Sequence[torch.Tensor], sizes: Sizes, is_traced: bool
    ) -> torch.Tensor:
        device = self.device if self.like is None else inputs[self.like].device
        shape: list[int] = self.static_shape or [evaluate(dim, sizes) for dim in self.shape]  # type: ignore[assignment]
        if self.buffer:
            values: torch.Tensor = getattr(owner, self.buffer).to(device)
            return (values if self.static_shape else values.expand(shape)).clone()
        value: Any = self.constant if self.bound is None else evaluate(self.bound, sizes)
        if is_traced and self.bound is not None:
            # The one spelling that every tracer and converter keeps dynamic.
            filled: torch.Tensor = torch.zeros(shape, dtype=self.dtype, device=device) + value
            return filled.to(self.dtype)
        return torch.full(shape, value, dtype=self.dtype, device=device)

    def stored(self) -> torch.Tensor:
        """A list's values, broadcast already where the input's shape is static."""
        values = torch.tensor(self.constant, dtype=self.dtype, device=self.device)
        sizes = [dim for dim in self.shape if isinstance(dim, int)]
        return values.expand(sizes).contiguous() if self.static_shape else values
