"""Holds what we cut out of a model to the model itself, since verification will trust the cut."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import listing
from remodeler.providers.transformers.inputs import Tensors
from remodeler.providers.transformers.unsupported import Unsupported


def agrees(ours: torch.Tensor, own: torch.Tensor) -> bool:
    if ours.shape != own.shape or not own.is_floating_point():
        return torch.equal(ours, own)
    is_number = own.abs() < 1e4  # the rest are masks, and would hide any error
    scale = own[is_number].abs().max() if is_number.any() else 0
    tolerance = max(1e-3, 8 * torch.finfo(own.dtype).eps)
    return torch.allclose(ours, own, tolerance, float(tolerance * scale))


def require_same(model: Any, ours: torch.Tensor, own: torch.Tensor, reason: str) -> None:
    if not agrees(ours, own):
        raise Unsupported(type(model).__name__, reason)


def sound_outputs(outputs: Tensors, missing: Sequence[str]) -> list[str]:
    """The outputs that need no missing weight."""
    sound = [name for name, value in outputs.items() if not (missing and value.isnan().any())]
    if len(sound) < len(outputs):  # an index or a flag cannot show a NaN that it came from
        sound = [name for name in sound if outputs[name].is_floating_point()]
    if missing and not sound:
        raise RemodelerError(f"the model would give random results: {lack(missing)}")
    return sound


def lack(missing: Sequence[str]) -> str:
    return f"its checkpoint lacks {listing(missing)}"
