"""Resizes by two gathers and two products with small matrices, which every exporter takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from remodeler.appliers.pytorch.sizes import as_tensor, computed, floored
from remodeler.appliers.pytorch.tensors import torch_dtype
from remodeler.dims import Sizes
from remodeler.model.resizing import Side
from remodeler.model.steps import Resize


class Pass(NamedTuple):
    pixels: Tensor  # the places that it reads, in one row
    weights: Tensor  # [groups, block, taps]
    is_inside: Tensor  # [groups, block, 1]


def fixed_passes(step: Resize) -> list[Pass]:
    """Where all sizes are fixed. A phone would otherwise compute them for each frame."""
    if not all(isinstance(dim, int) for side in step.sides for dim in side):
        return []
    return [_pass(step, side, {}, torch.device("cpu")) for side in step.sides]


def resized(frame: Tensor, step: Resize, sizes: Sizes, fixed: Sequence[Pass] = ()) -> Tensor:
    (height, width), axis = step.sides, len(step.before)
    rows, columns = fixed or (_pass(step, side, sizes, frame.device) for side in step.sides)
    before, after = (computed(count, sizes) for count in step.counts)
    if step.source in ("uint16", "uint32", "uint64"):  # which few ops take
        frame = frame.to(torch_dtype(step.target))
    x = frame.index_select(axis, rows.pixels)
    x = x.permute(*range(axis), *range(axis + 1, axis + 2 + len(step.after)), axis)
    x = x.index_select(axis, columns.pixels).to(torch_dtype(step.target))
    across: Any = step.taps(width)  # its dims are torch's sizes here
    down: Any = step.taps(height)
    taps = columns.weights.shape[2], rows.weights.shape[2]
    x = _weighted(
        step, columns, x.reshape(before, across.groups, taps[0], after * down.groups * taps[1])
    )
    if step.limits and step.antialias:
        x = x.clamp(*map(float, step.limits))
    x = x.reshape(before, width.size * after, down.groups * taps[1]).transpose(1, 2)
    x = _weighted(step, rows, x.reshape(before, down.groups, taps[1], width.size * after))
    if step.limits:
        x = x.clamp(*map(float, step.limits))
    shape = (*step.before, height.size, width.size, *step.after)
    return x.reshape([computed(dim, sizes) for dim in shape])


def _weighted(step: Resize, own: Pass, x: Tensor) -> Tensor:
    x = own.weights @ x
    return x + (1 - own.is_inside) * float(step.fill) if step.fill else x


def _pass(step: Resize, side: Side, sizes: Sizes, device: torch.device) -> Pass:
    source, scaled, offset = (as_tensor(dim, sizes, device) for dim in side[:3])
    (_, block, count), dtype = step.taps(side), torch_dtype(step.target)
    places = torch.arange(computed(side.size, sizes), device=device).reshape(-1, block, 1) + offset
    is_inside = ((places >= 0) & (places < scaled)).to(dtype)
    if step.filter == "nearest":
        nearest = floored((2 * places + int(step.antialias)) * source, 2 * scaled)
        return Pass(_within(nearest, source), is_inside, is_inside)
    # In these units, a pixel of the frame is `2 * scaled` wide, and the filter's radius is `unit`s.
    unit = 2 * (torch.maximum(source, scaled) if step.antialias else scaled)
    centres = (2 * places + 1) * source
    first = floored(centres[:, :1] - step.radius * unit + scaled, 2 * scaled)
    pixels = first + torch.arange(computed(count, sizes), device=device)
    distances = ((2 * pixels + 1) * scaled - centres).abs().to(dtype)
    weights = _filtered(step, distances / unit.to(dtype))
    if step.antialias:
        weights = weights * ((pixels >= 0) & (pixels < source)).to(dtype)
        weights = weights / weights.sum(2, keepdim=True).clamp(min=0.01)
    return Pass(_within(pixels, source), weights * is_inside, is_inside)


def _within(pixels: Tensor, source: Tensor) -> Tensor:
    return torch.minimum(torch.maximum(pixels, source * 0), source - 1).reshape(-1).long()


def _filtered(step: Resize, x: Tensor) -> Tensor:
    if step.filter == "bilinear":
        return (1 - x).clamp(min=0.0)
    a, near, far = step.sharpness, x.clamp(0.0, 1.0), x.clamp(1.0, 2.0)  # each piece ends at 0
    return (near * (a + 2) - (a + 3)) * near * near + 1 + (far - 1) * (far - 2) * (far - 2) * a
