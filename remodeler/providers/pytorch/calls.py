"""Runs a user's module, and undoes whatever the run changed in it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any

import torch

from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.nesting import flat_outputs, named_outputs
from remodeler.appliers.pytorch.tensors import META
from remodeler.patches import exclusive_turn, silenced
from remodeler.providers.pytorch.fast_path import fast_path_in_plain_ops
from remodeler.providers.pytorch.python_draws import python_draws, torch_generator_kept
from remodeler.providers.pytorch.snapshot import Snapshot
from remodeler.providers.pytorch.variables import Variables
from remodeler.torch_internals import exporters_confined


class FlatModule(torch.nn.Module):
    """A module with flat inputs and outputs, and no other change."""

    def __init__(self, module: torch.nn.Module, call: Call) -> None:
        super().__init__()
        self.model, self.call = module, call

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return flat_outputs(self.call.invoke(self.model, tensors))

    def named(self, tensors: Sequence[torch.Tensor]) -> list[tuple[str, torch.Tensor]]:
        return named_outputs(self.call.invoke(self.model, tensors))

    def on_meta(self, tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        """The outputs' shapes and types, at no cost in memory."""
        state = {
            name: tensor.to(META)
            for name, tensor in chain(self.named_parameters(), self.named_buffers())
        }
        with restored(self, on_meta=True):
            outputs: tuple[torch.Tensor, ...] = torch.func.functional_call(
                self, state, tuple(tensors)
            )
        return outputs


def call_within(call: Call, context: Callable[[], AbstractContextManager[Any]]) -> Call:
    def invoke(module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> Any:
        with context():
            return call.invoke(module, tensors)

    changed = copy.copy(call)
    changed.invoke = invoke  # type: ignore[method-assign]
    return changed


def has_torchscript(module: torch.nn.Module) -> bool:
    return any(isinstance(each, torch.jit.ScriptModule) for each in module.modules())


@contextmanager
def restored(
    module: torch.nn.Module, *, on_meta: bool = False, is_plain_call: bool = False
) -> Iterator[Snapshot]:
    """The module in inference mode. Afterwards its modes, attributes and buffers are as before.

    All but a plain call, as its user makes it, must do without torch's fused attention.
    """
    with exclusive_turn(), nullcontext() if is_plain_call else fast_path_in_plain_ops(module):
        snapshot = Snapshot(module)
        try:
            for each in module.modules():
                if each.training:
                    each.training = False  # an exported program refuses `eval()`
            with torch.no_grad(), torch_generator_kept(), META if on_meta else nullcontext():
                yield snapshot
        finally:
            snapshot.restore()


@contextmanager
def exporting(module: torch.nn.Module, *, on_meta: bool = False) -> Iterator[None]:
    """Every call of one of torch's exporters on a user's module is made within this."""
    with (
        restored(module, on_meta=on_meta),
        silenced(),
        exporters_confined(),
        python_draws(Variables(module)),
    ):
        yield
