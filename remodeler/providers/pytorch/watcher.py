"""Watches a real run of a module: which values its Python reads, and what its ops are given."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from remodeler.providers.assumptions import FROM_SIZES, Origin, Reads, Site
from remodeler.providers.pytorch.frames import Sites, model_frame, numbers_in_reach, place_of
from remodeler.providers.pytorch.lineage import Lineage
from remodeler.providers.pytorch.noise import draws_noise
from remodeler.providers.pytorch.ops import (
    READS,
    TESTS,
    flattened,
    is_fact,
    mapped,
    name_of_op,
    tensors_within,
    with_sizes_read,
)
from remodeler.torch_internals import viewed_tensor

_RANKINGS = frozenset(["argmax", "argmin", "max", "min", "topk", "sort", "argsort", "kthvalue"])
_SATURATING = frozenset(
    ["sigmoid", "tanh", "erf", "gelu", "silu", "elu", "softplus", "lstm", "gru"]
)
_ROUNDING = 2  # units in the last place, for each op
_TIE = 64  # scores that are this many such units apart may be ranked either way


class Watcher(TorchFunctionMode):
    """With `forced`, those reads give other values. With `rounding`, a seed, every result is
    rounded a little differently, as another runtime might; its negative does the opposite.
    """

    def __init__(self, inputs: list[torch.Tensor], forced: Reads, rounding: int) -> None:
        super().__init__()
        self.reads: dict[Site, Any] = {}
        self.ops: list[str] = []
        self.numbers: list[float] = []
        self.compared: dict[Site, list[float]] = {}
        self.noise: str | None = None
        self.failed_in_op = False
        self.origins: dict[Site, Origin] = {}
        self.lineage = Lineage(inputs)
        self._forced, self._sites = forced, Sites()
        self._answers: dict[str, Any] = {}  # by the text of the read
        self._sign = (rounding > 0) - (rounding < 0)
        self._random = torch.Generator().manual_seed(abs(rounding))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, named = name_of_op(func), kwargs or {}
        if is_fact(name):
            return func(*args, **named)
        parts = list(flattened((args, named)))
        given = [each for each in parts if isinstance(each, torch.Tensor)]
        origin, call = self.lineage.origin_of(*given), self.lineage.call_text(name, args, named)
        if name in READS:
            return self._read(name, func(*args, **named), origin, call)
        with_sizes_read(name, args, self._note_size)
        if self._sign and name in _RANKINGS and len(given) == 1:
            args, named = mapped((args, named), self._untied)
        self.failed_in_op = True
        result = func(*args, **named)
        self.failed_in_op = False
        self.ops.append(name)
        self.numbers += [each for each in parts if type(each) in (int, float)]
        if draws_noise(name, args, named):
            self.noise, call = self.noise or place_of(model_frame()) or name, ""
        for tensor in tensors_within(result):
            is_new = viewed_tensor(tensor) is None and not any(tensor is each for each in given)
            if self._sign and origin & ~FROM_SIZES and is_new:
                self._round(tensor)
        self.lineage.enter(name, args, call, given, result)
        return result

    @property
    def saturates(self) -> bool:
        return not _SATURATING.isdisjoint(self.ops)

    def _read(self, name: str, value: Any, origin: Origin, call: str) -> Any:
        site = self._sites.here()
        if name in TESTS and call in self._answers:  # the same test is no second branch
            self.reads[site] = self._answers[call]
            return self.reads[site]
        self.origins[site] = origin
        if name not in TESTS and origin and (frame := model_frame()):
            near = numbers_in_reach(frame)
            is_number = isinstance(value, int | float)
            self.compared[site] = [each for each in near if not is_number or each != value]
        self.reads[site] = self._answers[call] = self._forced.get(site, value)
        return self.reads[site]

    def _note_size(self, tensor: torch.Tensor) -> None:
        """For the tracer alone: exporters follow a size that stays within an op."""
        self.reads[self._sites.here("size")] = int(tensor)

    def _shake(self, tensor: torch.Tensor, units: int) -> torch.Tensor:
        shake = torch.randn(tensor.shape, generator=self._random).to(tensor.device, tensor.dtype)
        return shake * (self._sign * units * torch.finfo(tensor.dtype).eps)

    def _round(self, tensor: torch.Tensor) -> None:
        if tensor.is_floating_point() and tensor.layout == torch.strided:
            # Whole numbers are exact, and may be counts. Infinities are whole too.
            shaken = tensor * (1 + self._shake(tensor, _ROUNDING))
            tensor.copy_(torch.where(tensor == tensor.round(), tensor, shaken))

    def _untied(self, part: Any) -> Any:
        if not (isinstance(part, torch.Tensor) and part.is_floating_point() and part.numel()):
            return part
        return part + (part.nan_to_num(0, 0, 0).abs() + 1e-30) * self._shake(part, _TIE)
