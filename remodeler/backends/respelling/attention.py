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
    is_flags = attn_mask.dtype == torch.bool
    allowed = attn_mask if is_flags else attn_mask > -torch.inf
    sees = allowed.to(query.dtype).amax(-1, keepdim=True)
    if is_flags:
        attn_mask = torch.where(allowed, 0.0, -torch.inf).to(query.dtype)
    finite = torch.where(sees > 0, attn_mask, 0.0)
    return functional.scaled_dot_product_attention(query, key, value, finite, *more, **named) * sees


ATTENTION = by_name({"scaled_dot_product_attention": _attention})
