"""Finds a module's random draws, and replaces them with fixed numbers."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from remodeler.providers.assumptions import NORMAL_DRAW, UNIFORM_DRAW
from remodeler.providers.pytorch.ops import name_of_op

_STEADIED = frozenset("randn randn_like rand rand_like normal normal_ uniform_".split())  # noqa: SIM905
_OTHERS = frozenset(
    """randint randint_like randperm bernoulli bernoulli_ multinomial poisson random_ exponential_
    gumbel_softmax""".split()  # noqa: SIM905
)


def draws_noise(name: str, args: Any, named: dict[str, Any]) -> bool:
    if "dropout" in name:
        return bool(named.get("training", named.get("train", args[2] if len(args) > 2 else False)))
    return name in _STEADIED or name in _OTHERS


class FixedDraws(TorchFunctionMode):
    """Under it, every normal draw is the same number, and so is every uniform one."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, named = name_of_op(func), dict(kwargs or {})
        if name not in _STEADIED:
            return func(*args, **named)
        named.pop("generator", None)
        if name.startswith("rand"):
            zeros = torch.zeros_like if name.endswith("_like") else torch.zeros
            return zeros(*args, **named) + (NORMAL_DRAW if "randn" in name else UNIFORM_DRAW)
        tensor, given = (args[0], args[1:]) if name.endswith("_") else (None, args)
        keys = ("from", "to") if name == "uniform_" else ("mean", "std", "size")
        own = dict(zip(keys, given, strict=False)) | named
        first, second = own.get(keys[0], 0.0), own.get(keys[1], 1.0)
        if name == "uniform_":
            value = first + (second - first) * UNIFORM_DRAW
        else:
            value = first + second * NORMAL_DRAW
        if tensor is not None:
            return tensor.fill_(value)
        return torch.zeros(own["size"]) + value if "size" in own else value
