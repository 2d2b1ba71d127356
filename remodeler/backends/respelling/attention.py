"""Attention gives zeros for a query that may look at no key, where runtimes give NaN or a mean."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from remodeler.backends.respelling.forms import by_name


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *more: Any,
    **named: Any,
) -> Tensor | None:
    """The mask is the same in each layer, so an exporter computes all but the last product once."""
    if attn_mask is None:
        return None
    if attn_mask.dtype == torch.bool:
        sees = attn_mask.to(query.dtype).amax(-1, keepdim=True)
        allowed = torch.logical_or(attn_mask, sees == 0)
        finite = torch.where(allowed, 0.0, -torch.inf).to(query.dtype)
    else:
        top = attn_mask.amax(-1, keepdim=True)
        # Only minus infinity is its own half. Core ML would take a constant for the least float.
        is_empty = torch.logical_and(top * 0.5 == top, top < 0)
        if query.itemsize == 2:  # torch adds in float32, where a large mask keeps the scores
            attn_mask = attn_mask - top
        sees, finite = (~is_empty).to(query.dtype), torch.where(is_empty, 0.0, attn_mask)
    return functional.scaled_dot_product_attention(query, key, value, finite, *more, **named) * sees


ATTENTION = by_name({"scaled_dot_product_attention": _attention})
