"""The two banded products of NeMo's local attention, in a form that a trace keeps dynamic.

NeMo's own use `as_strided`, whose strides a trace takes for constants. Tensors are
`[batch, heads, time, width]`, the time is a multiple of `reach`, and a band has the
`2 * reach + 1` frames around each query.
"""

from __future__ import annotations

import torch
from torch.nn.functional import pad


def band_of_scores(
    queries: torch.Tensor, keys: torch.Tensor, reach: int, padding_value: float
) -> torch.Tensor:
    blocks = _blocks(queries, reach) @ _with_neighbours(keys, reach).transpose(-1, -2)
    # Rows that are read one longer each start a frame later.
    shifted = torch.unflatten(pad(blocks.flatten(-2), (0, reach)), -1, (reach, 3 * reach + 1))
    band, time = shifted[..., : 2 * reach + 1].flatten(2, 3), queries.shape[2]
    offsets = torch.arange(-reach, reach + 1, device=band.device)
    frames = torch.arange(time, device=band.device)[:, None] + offsets
    return band.masked_fill((frames < 0) | (frames >= time), -torch.inf)


def weighted_by_band(band: torch.Tensor, values: torch.Tensor, reach: int) -> torch.Tensor:
    """Gives `[batch, time, heads, width]`."""
    rows = pad(_blocks(band, reach), (0, reach)).flatten(-2)
    weights = torch.unflatten(rows[..., : 3 * reach * reach], -1, (reach, 3 * reach))
    return (weights @ _with_neighbours(values, reach)).flatten(2, 3).transpose(1, 2)


def _blocks(x: torch.Tensor, reach: int) -> torch.Tensor:
    return x.reshape(x.shape[0], x.shape[1], -1, reach, x.shape[3])


def _with_neighbours(x: torch.Tensor, reach: int) -> torch.Tensor:
    blocks = pad(_blocks(x, reach), (0, 0, 0, 0, 1, 1))
    return torch.cat([blocks[:, :, :-2], blocks[:, :, 1:-1], blocks[:, :, 2:]], 3)
