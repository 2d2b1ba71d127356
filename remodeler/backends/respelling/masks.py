"""Replaces the calls that build attention masks and that a converter lacks or gets wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from remodeler.backends.respelling.forms import by_name
from remodeler.backends.respelling.mode import Spellings


def _logical(logical: Callable[..., Tensor], *pair: Any, **named: Any) -> Tensor | None:
    are_masks = all(isinstance(each, Tensor) and each.dtype == torch.bool for each in pair)
    return logical(*pair) if are_masks and not named else None


def _filled(value: int, like: Tensor, *size: Any, **named: Any) -> Tensor:
    """It has no `new_ones`, and its `new_zeros` is float whatever the type."""
    dtype, device = named.get("dtype") or like.dtype, named.get("device") or like.device
    shape = named.get("size", size[0] if size and isinstance(size[0], Sequence) else size)
    if not shape:  # nor can it fill a scalar
        return torch.tensor(value, dtype=dtype, device=device)
    return (torch.ones if value else torch.zeros)(shape, device=device).to(dtype)


def _of_truths(reduce: Callable[..., Tensor], input: Tensor, *args: Any, **named: Any) -> Any:
    """Converters cast to an integer first, which makes 0.5 false."""
    return reduce(input != 0, *args, **named) if input.is_floating_point() else None


def _where(*args: Any, **named: Any) -> Tensor | None:
    """onnxruntime chooses between no booleans."""
    if len(args) != 3 or named or any(getattr(each, "dtype", None) != torch.bool for each in args):
        return None
    test, yes, no = args
    return torch.logical_or(torch.logical_and(test, yes), torch.logical_and(~test, no))


CHOSEN_MASKS: Spellings = {torch.where: _where}
TRUTHS = by_name({"any": partial(_of_truths, torch.any), "all": partial(_of_truths, torch.all)})
MASKS: Spellings = {
    **{
        func: partial(_logical, getattr(torch, f"logical_{op}"))
        for op in ("and", "or", "xor")
        for func in (
            getattr(torch, f"bitwise_{op}"),
            *(getattr(Tensor, name) for name in (f"bitwise_{op}", f"__{op}__", f"__r{op}__")),
        )
    },
    **{
        getattr(Tensor, f"__i{op}__"): partial(_logical, getattr(Tensor, f"logical_{op}_"))
        for op in ("and", "or", "xor")
    },
    Tensor.new_ones: partial(_filled, 1),
    Tensor.new_zeros: partial(_filled, 0),
    Tensor.new_empty: partial(_filled, 0),
}
