"""Records the result of each op in a run of a module, with its submodule and line."""

from __future__ import annotations

import sys
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import ExitStack
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.patches import in_our_turn, patched, silenced
from remodeler.providers.inner_values import INPUT, InnerValue, Record
from remodeler.providers.pytorch.calls import has_torchscript, restored
from remodeler.providers.pytorch.frames import model_frame, place_of
from remodeler.providers.pytorch.ops import READS, is_fact, name_of_op, plain_cond, tensors_within
from remodeler.providers.pytorch.runnable import Runnable
from remodeler.torch_internals import viewed_tensor, write_count

_LARGEST_CONSTANT = 2**20  # values; a larger one is a weight in another layout


def record_of_module(
    source: Runnable, arrays: Sequence[Array], fed: Mapping[str | int, Array]
) -> Record:
    """The `fed` arrays take the place of the values at those positions."""
    recorder, tensors = _Recorder(source.module, fed), source.tensors(arrays)
    for name, tensor in zip(source.call.names, tensors, strict=True):
        recorder.enter(name, INPUT, tensor, ())
    with ExitStack() as stack:
        for context in (restored(source.module), patched(torch, "cond", plain_cond), silenced()):
            stack.enter_context(context)
        if has_torchscript(source.module):
            hook = in_our_turn(recorder.enter_script, lambda *_: None)
            stack.enter_context(torch.nn.modules.module.register_module_forward_hook(hook))
        with recorder:
            results = source.flat.named(tensors)
    return Record(recorder.values, [recorder.positions.get(tensor) for _, tensor in results])


class _Recorder(TorchFunctionMode):
    def __init__(self, module: torch.nn.Module, fed: Mapping[str | int, Array]) -> None:
        super().__init__()
        self.values: list[InnerValue] = []
        self.positions: MutableMapping[torch.Tensor, int] = WeakIdKeyDictionary()
        self._names: dict[int, str] = {id(each): name for name, each in module.named_modules()}
        self._fed, self._is_entering = fed, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, named = name_of_op(func), kwargs or {}
        if is_fact(name) or name in READS or self._is_entering:
            return func(*args, **named)
        given = tensors_within((args, named))
        reads, writes = self._reads(given), [write_count(each) for each in given]
        result = func(*args, **named)
        changed = [each for each, n in zip(given, writes, strict=True) if write_count(each) != n]
        bases = [base for each in changed if (base := viewed_tensor(each)) is not None]
        fresh = [each for each in tensors_within(result) if not any(each is t for t in given)]
        for tensor in (*fresh, *changed):
            self.enter(self._running_layer(), name.strip("_"), tensor, reads)
        for base in bases:  # as after `x[:, 0].clamp_(0)`
            self.enter(self._running_layer(), name.strip("_"), base, self._reads([base, *changed]))
        return result

    def enter_script(self, module: torch.nn.Module, args: Any, result: Any) -> None:
        """The ops within TorchScript cannot be seen, so such a module counts as one."""
        if isinstance(module, torch.jit.ScriptModule) and id(module) in self._names:
            self._is_entering, reads = True, self._reads(tensors_within(args))
            for tensor in tensors_within(result):
                self.enter(self._names[id(module)], "TorchScript", tensor, reads)
            self._is_entering = False

    def enter(self, layer: str, op: str, tensor: torch.Tensor, reads: tuple[int, ...]) -> None:
        is_plain = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
        if not is_plain or (op != INPUT and not reads and tensor.numel() > _LARGEST_CONSTANT):
            return
        position = len(self.values)
        if position in self._fed and 0 not in tensor.stride():
            tensor.copy_(to_tensor(self._fed[position], tensor.device).reshape(tensor.shape))
        where = None if op == INPUT else place_of(model_frame())
        self.values.append(InnerValue(layer, op, to_array(tensor), reads, where=where))
        self.positions[tensor] = position

    def _reads(self, tensors: Sequence[torch.Tensor]) -> tuple[int, ...]:
        found = (self.positions[each] for each in tensors if each in self.positions)
        return tuple(dict.fromkeys(found))

    def _running_layer(self) -> str:
        """By the stack, since hooks would miss a module whose `forward` is called directly."""
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if frame.f_code.co_varnames[:1] == ("self",):
                name = self._names.get(id(frame.f_locals.get("self")))
                if name is not None:
                    return name
            frame = frame.f_back
        return ""
