"""Decodes a detector's outputs in torch, with results of static shapes.

torch has no op that suppresses boxes. ONNX gets its own, a program gets a loop, and a trace or a
phone gets that loop unrolled.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor

from remodeler.appliers.pytorch.sizes import as_tensor
from remodeler.dims import Sizes
from remodeler.model.steps import Decoding
from remodeler.torch_internals import is_jit_tracing


def detected(
    how: Decoding, sizes: Sizes, boxes: Tensor, scores: Tensor, objectness: Tensor | None = None
) -> tuple[Tensor, ...]:
    """The boxes, the scores, the labels and the count."""
    if objectness is not None:
        scores = scores * objectness
    best, labels = scores.amax(2), scores.argmax(2)
    best, corners = torch.where(best > float(how.min_score), best, -inf), _corners(how, boxes)
    if how.iou is not None:
        suppress = _by_onnx if torch.onnx.is_in_onnx_export() else _by_loop
        best = suppress(how, corners, best, labels)
    spare = torch.zeros_like(best[:, :1]).repeat(1, how.limit) - inf  # there may be too few
    top, places = torch.cat([best, spare], 1).topk(how.limit, 1)
    is_found = top > -inf
    places = places * is_found.long()
    chosen = _in_frame(how, sizes, corners.gather(1, places.unsqueeze(2).repeat(1, 1, 4)))
    return (
        torch.where(is_found.unsqueeze(2), chosen, 0.0),
        torch.where(is_found, top, 0.0),
        labels.gather(1, places) * is_found.long(),
        is_found.long().sum(1),
    )


def _corners(how: Decoding, boxes: Tensor) -> Tensor:
    if how.format == "xyxy":
        return boxes
    place, size = boxes[..., :2], boxes[..., 2:]
    if how.format == "xywh":
        return torch.cat([place, place + size], 2)
    return torch.cat([place - size / 2, place + size / 2], 2)


def _in_frame(how: Decoding, sizes: Sizes, corners: Tensor) -> Tensor:
    if not how.sides:
        return corners
    source, scaled, offset, own = (
        torch.cat([as_tensor(dim, sizes, corners.device) for dim in dims] * 2).float()
        for dims in zip(*reversed(how.sides), strict=True)
    )
    pixels = corners * own if how.is_relative else corners
    return torch.minimum(((pixels + offset) * (source / scaled)).clamp(min=0.0), source)


def _by_loop(how: Decoding, corners: Tensor, best: Tensor, labels: Tensor) -> Tensor:
    """The scores, with minus infinity for each box that goes."""
    # As shares of the largest, since an area in pixels overflows where a runtime takes float16.
    corners = corners / corners.abs().amax((1, 2), keepdim=True).clamp(min=1.0) * 128
    low, high = (
        pick(corners[..., :2], corners[..., 2:]) for pick in (torch.minimum, torch.maximum)
    )
    areas = (high - low)[..., 0] * (high - low)[..., 1]
    order = torch.arange(best.shape[1], device=best.device)

    def keep_best(turn: Tensor, left: Tensor, kept: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        index = left.argmax(1, keepdim=True)
        pair = index.unsqueeze(2).repeat(1, 1, 2)
        sides = torch.minimum(high, high.gather(1, pair)) - torch.maximum(low, low.gather(1, pair))
        shared = sides[..., 0].clamp(min=0.0) * sides[..., 1].clamp(min=0.0)
        goes = shared > float(how.iou or 0) * (areas + areas.gather(1, index) - shared)
        if not how.across_classes:
            goes = goes & (labels == labels.gather(1, index))
        is_best = order == index
        kept = torch.maximum(kept, torch.where(is_best, left, -inf))
        return turn + 1, torch.where(goes | is_best, -inf, left), kept

    def goes_on(turn: Tensor, left: Tensor, kept: Tensor) -> Tensor:
        return (turn < how.limit) & (left > -inf).any()

    state = (
        torch.zeros((), dtype=torch.int64, device=best.device),
        best,
        torch.full_like(best, -inf),
    )
    if torch.compiler.is_compiling() and not how.is_unrolled:
        return torch.while_loop(goes_on, keep_best, state)[2]  # type: ignore[no-any-return, no-untyped-call]
    for _ in range(how.limit):
        if not (how.is_unrolled or is_jit_tracing() or best.is_meta or goes_on(*state)):
            break
        state = keep_best(*state)
    return state[2]


def _by_onnx(how: Decoding, corners: Tensor, best: Tensor, labels: Tensor) -> Tensor:
    rivals, device = best.unsqueeze(1), best.device
    if not how.across_classes and how.classes > 1:
        classes = torch.arange(how.classes, device=device).unsqueeze(1)
        rivals = torch.where(labels.unsqueeze(1) == classes, rivals, -inf)
    limits = (torch.full((1,), float(n or 0), device=device) for n in (how.iou, how.min_score))
    limit, columns = torch.full((1,), how.limit, device=device), torch.arange(2, device=device) * 2
    operands = torch.full_like(best, -inf), best, columns, corners, rivals, limit, *limits
    if is_jit_tracing():
        return _TracedSuppression.apply(*operands)  # type: ignore[no-any-return, no-untyped-call]

    def op(name: str, *inputs: Tensor, axis_i: int | None = None) -> Tensor:
        # Only the last shape is true. Nothing reads the others, and the export drops them.
        shape = {"NonMaxSuppression": (2, 3), "Gather": (2, 2), "GatherND": (2,)}.get(
            name, best.shape
        )
        dtype = best.dtype if name.endswith("ND") else torch.int64
        attributes: dict[str, Any] = {} if axis_i is None else {"axis": axis_i}
        return torch.onnx.ops.symbolic(name, inputs, attributes, dtype=dtype, shape=shape)

    return _onnx_nodes(op, *operands)  # type: ignore[no-any-return]


def _onnx_nodes(op: Callable[..., Any], nothing: Any, best: Any, columns: Any, *rest: Any) -> Any:
    places = op("Gather", op("NonMaxSuppression", *rest), columns, axis_i=1)
    return op("ScatterND", nothing, places, op("GatherND", best, places))


class _TracedSuppression(torch.autograd.Function):
    """TorchScript's exporter takes the nodes from `symbolic`, and only a shape from `forward`."""

    @staticmethod
    def forward(context: Any, nothing: Tensor, best: Tensor, *rest: Tensor) -> Tensor:
        return best.clone()

    @staticmethod
    def symbolic(graph: Any, *operands: Any) -> Any:
        return _onnx_nodes(graph.op, *operands)
