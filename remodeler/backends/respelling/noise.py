"""ONNX's `Bernoulli` gives 1 with the probability 1 - p, in onnxruntime and by its own body."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.mode import Spellings


def _bernoulli(input: Tensor, p: Any = None, **_: Any) -> Tensor:
    chance = input if p is None else p
    return (torch.rand_like(input, dtype=torch.float32) < chance).to(input.dtype)


def _bernoulli_in_place(input: Tensor, p: Any = 0.5, **_: Any) -> Tensor:
    return input.copy_(_bernoulli(input, p))


BERNOULLI: Spellings = {
    torch.bernoulli: _bernoulli,
    Tensor.bernoulli: _bernoulli,
    Tensor.bernoulli_: _bernoulli_in_place,
}
