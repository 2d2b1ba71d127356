"""Estimates from the ops of a trace what a run costs, and how large its integers get."""

from __future__ import annotations

from collections import Counter
from math import prod
from typing import Any

import torch

from remodeler.providers.pytorch.ops import tensors_within
from remodeler.torch_internals import expression_of, viewed_tensor

_SAME_VALUES = frozenset(
    """view reshape to long int type type_as __getitem__ expand expand_as repeat clone contiguous
    unsqueeze squeeze flatten transpose permute flip detach cpu select narrow amax amin view_as
    T""".split()  # noqa: SIM905
)
_INDICES = frozenset(["argmax", "argmin", "max", "min"])
_ORDERS = frozenset(["argsort", "sort", "topk"])
_PRODUCTS = frozenset(["matmul", "__matmul__", "bmm", "mm", "einsum"])
_RECURRENT = frozenset(["lstm", "gru", "rnn_tanh", "rnn_relu"])


def _shape(tensor: torch.Tensor) -> list[Any]:
    return [expression_of(size) for size in tensor.shape]


def _memory(tensor: torch.Tensor) -> torch.Tensor:
    base = viewed_tensor(tensor)
    return tensor if base is None else base


class Ledger:
    """Sizes are sympy's here. Tensors go by identity, so the tracer must keep them alive."""

    def __init__(self) -> None:
        self.work: Counter[tuple[Any, Any]] = Counter()
        self._greatest: dict[int, Any] = {}

    def greatest(self, tensor: Any) -> Any:
        """None where no bound is known."""
        if not isinstance(tensor, torch.Tensor):
            return expression_of(tensor) if isinstance(tensor, int | torch.SymInt) else None
        return 1 if tensor.dtype == torch.bool else self._greatest.get(id(tensor))

    def enter(self, name: str, args: Any, named: dict[str, Any], result: Any) -> None:
        given, made = tensors_within((args, named)), tensors_within(result)
        if not made:
            return
        if not any(_memory(made[0]) is _memory(each) for each in given):
            self.work[_cost(name, given, made[0])] += 1
        bound = None if made[-1].is_floating_point() else self._bound(name, args, named, made[-1])
        self._greatest[id(made[-1])] = bound

    def _bound(self, name: str, args: Any, named: dict[str, Any], made: torch.Tensor) -> Any:
        first = args[0] if args else None
        if name in ("ones", "ones_like", "new_ones", "zeros", "zeros_like", "new_zeros"):
            return int("ones" in name)
        if name == "one_hot":
            return 1
        if name == "arange" and len(args) in (1, 2) and "step" not in named:
            end = self.greatest(args[-1])
            return None if end is None else end - 1
        if not isinstance(first, torch.Tensor):
            return None
        own, count = self.greatest(first), prod(_shape(first))
        if name in _SAME_VALUES:
            return own
        if name in ("add", "__add__", "__radd__") and len(args) == 2 and not named:
            other = self.greatest(args[1])
            return None if own is None or other is None else own + other
        if name in _ORDERS or name == "cumsum":
            axis = named.get("dim", args[1 + (name == "topk") :][:1] or [-1])
            length = _shape(first)[axis if isinstance(axis, int) else axis[0]] if first.ndim else 1
            return length - 1 if name in _ORDERS else own and own * length
        merged = count / prod(_shape(made)) if 0 not in _shape(made) else 0
        if isinstance(merged, float):  # of sizes that are all fixed
            merged = round(merged)
        if name.startswith("arg") and name in _INDICES:
            return merged - 1
        if name in _INDICES:  # with an axis, the last result is the index
            has_axis = "dim" in named or (len(args) > 1 and isinstance(args[1], int))
            return merged - 1 if has_axis else own if len(args) == 1 else None
        if name in ("sum", "count_nonzero"):
            return merged if name == "count_nonzero" else own and own * merged
        return None


def _cost(name: str, given: list[torch.Tensor], made: torch.Tensor) -> tuple[Any, Any]:
    """The count of values in the op's largest tensor, and the multiply-adds for each."""
    values = prod(_shape(made))
    if name == "scaled_dot_product_attention":
        *rows, width = _shape(given[0])
        return prod(rows) * _shape(given[1])[-2], 2 * width
    if name == "multi_head_attention_forward":
        *rows, width = _shape(given[0])
        return 8 * prod(rows) * _shape(given[1])[0] + values, width
    if name in _RECURRENT:
        return values, sum(each.numel() for each in given[2:] if each.ndim == 2) // made.shape[-1]
    if name in _PRODUCTS and given[0].ndim:
        return values, _shape(given[0])[-1]
    if name == "addmm":
        return values, _shape(given[1])[-1]
    if name == "linear" or (name.startswith("conv") and len(given) > 1):
        return values, prod(_shape(given[1])[1:])
    return values, 1
