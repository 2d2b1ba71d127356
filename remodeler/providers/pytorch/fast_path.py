"""Handles torch's fused attention, which users get under `eval()` and no exporter follows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from remodeler.appliers.examples import Array
from remodeler.patches import in_our_turn, patched


def has_fast_path(module: nn.Module) -> bool:
    return torch.backends.mha.get_fastpath_enabled() and any(
        isinstance(each, nn.MultiheadAttention) for each in module.modules()
    )


def without_its_nan(fused: Array, plain: Array) -> Array:
    """A row with nothing to attend to is NaN in the fused kernel alone, and spreads from there."""
    return np.where(fused != fused, plain, fused) if fused.shape == plain.shape else fused


@contextmanager
def fast_path_in_plain_ops(module: nn.Module) -> Iterator[None]:
    """Turns the fast path off, and keeps its one effect on results: padded places become zeros."""
    with ExitStack() as stack:
        if has_fast_path(module):
            stack.enter_context(patched(torch.backends.mha, "get_fastpath_enabled", lambda: False))
            for each in module.modules():
                if isinstance(each, nn.TransformerEncoder) and getattr(
                    each, "use_nested_tensor", False
                ):
                    hook = in_our_turn(partial(_zero_padding, each.mask_check), lambda *_: None)
                    stack.enter_context(
                        each.layers[-1].register_forward_hook(hook, with_kwargs=True)
                    )
        yield


def _zero_padding(
    checks_mask: bool, layer: nn.Module, args: Any, named: dict[str, Any], output: torch.Tensor
) -> torch.Tensor:
    padding = named.get("src_key_padding_mask")
    if padding is None or named.get("src_mask") is not None or output.ndim != 3:
        return output
    is_padded = padding != 0
    if checks_mask:  # torch leaves the fast path where any row has a token after its padding
        follows_padding = (is_padded.long().cumsum(1) > 0) & ~is_padded
        is_padded = is_padded & (follows_padding.long().sum() == 0)
    return output.masked_fill(is_padded.unsqueeze(-1), 0)
