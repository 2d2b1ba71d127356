"""Unpacks a packed sequence as torch does. TorchScript's exporter keeps the length that went in,
and pads with zeros whatever it is told.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.backends.respelling.mode import Spellings
from remodeler.torch_internals import pack_padded, pad_packed

_LENGTHS = "remodeler_lengths"  # an attribute of the counts of rows, which every layer hands on


def _pack(input: Tensor, lengths: Tensor, batch_first: bool) -> Any:
    data, counts = pack_padded(input, lengths, batch_first)
    setattr(counts, _LENGTHS, lengths)
    return data, counts


def _size(counts: Tensor, dim: int | None = None) -> Any:
    """There is a count for each step of the longest row."""
    return getattr(counts, _LENGTHS).max() if hasattr(counts, _LENGTHS) and dim == 0 else None


def _unpack(data: Tensor, counts: Tensor, batch_first: bool, padding: float, steps: Any) -> Any:
    if not hasattr(counts, _LENGTHS):
        return None
    padded, lengths = pad_packed(data, counts, False, 0.0, 0)
    features = [0, 0] * (padded.ndim - 1)
    padded = functional.pad(padded, [*features, 0, steps])[:steps]
    places = torch.arange(padded.shape[0], device=data.device).unsqueeze(1)
    is_padding = places >= getattr(counts, _LENGTHS).to(data.device)
    padded = padded.masked_fill(is_padding[(..., *[None] * (padded.ndim - 2))], padding)
    return padded.transpose(0, 1) if batch_first else padded, lengths


PACKING: Spellings = {pack_padded: _pack, pad_packed: _unpack, Tensor.size: _size}
