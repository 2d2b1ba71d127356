"""Runs one PyTorch subnet on arrays, before anything is known of its signature."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import torch

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.tensors import META, require_dense, to_array, to_tensor
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Sizes
from remodeler.model.errors import CannotCompare, RemodelerError, cause_of
from remodeler.model.frozen import EMPTY
from remodeler.model.signature import DecoderCache
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.patches import patched, silenced
from remodeler.providers.assumptions import Observation, OnMetaDevice, Raised, Reads
from remodeler.providers.pytorch.calls import FlatModule, restored
from remodeler.providers.pytorch.fast_path import has_fast_path, without_its_nan
from remodeler.providers.pytorch.frames import is_raised_on_purpose
from remodeler.providers.pytorch.ops import plain_cond
from remodeler.providers.pytorch.python_draws import python_draws, torch_draws
from remodeler.providers.pytorch.snapshot import Snapshot
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.pytorch.variables import Variables
from remodeler.providers.pytorch.watcher import Watcher
from remodeler.providers.timekeeping import plain_run
from remodeler.torch_internals import without_compile

_TRACER_TESTS = {"is_tracing", "is_in_onnx_export", "is_compiling", "is_exporting"}


@dataclass(frozen=True)
class Declared:
    """What a model's own format says of its sizes."""

    symbols: Mapping[str, SymbolRange] = field(default_factory=dict)
    extensions: Sequence[str] = ()
    cache: DecoderCache | None = None


class Runnable:
    def __init__(self, name: str, subnet: Subnet, declared: Declared | None = None) -> None:
        if not isinstance(subnet.module, torch.nn.Module):
            kind = type(subnet.module).__name__
            raise RemodelerError(f"the module of {quoted(name)} is a {kind}, and no `nn.Module`")
        self.name, self.subnet, self.declared = name, subnet, declared or Declared()
        self.module = without_compile(subnet.module)
        try:
            self.call = Call(self.module, subnet.example)
        except RemodelerError as error:
            raise RemodelerError(f"subnet {quoted(name)}: {error}") from None
        self._runs = 0
        self.flat = FlatModule(self.module, self.call)
        self.variables = Variables(self.module)

    def shapes_on_meta(self, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        pairs = zip(shapes, self.call.tensors, strict=True)
        tensors = [torch.empty(shape, dtype=like.dtype, device=META) for shape, like in pairs]
        return [tuple(tensor.shape) for tensor in self.flat.on_meta(tensors)]

    def tensors(self, arrays: Sequence[Array]) -> list[torch.Tensor]:
        return list(map(to_tensor, arrays, self.call.devices))

    def results(self, arrays: Sequence[Array]) -> list[tuple[str, torch.Tensor]]:
        with restored(self.module, on_meta=self.call.is_meta), self._fresh_draws():
            return self.called(self.tensors(arrays))

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The unwrapped module's outputs, as its user gets them."""
        with (
            restored(self.module, on_meta=self.call.is_meta, is_plain_call=True),
            self._fresh_draws(),
            silenced(),  # torch calls its own nested tensors a prototype
        ):
            return [to_array(each, copy=False) for _, each in self.called(self.tensors(arrays))]

    def _fresh_draws(self) -> AbstractContextManager[Callable[[], bool]]:
        """So that a random module shows it."""
        self._runs += 1
        return torch_draws(self._runs)

    def called(self, tensors: Sequence[torch.Tensor]) -> list[tuple[str, torch.Tensor]]:
        """The results of the module as it is, which keeps what the call changes."""
        with plain_run():
            results = self.flat.named(tensors)
        for i, (name, tensor) in enumerate(results):
            require_dense("output", name, tensor)
            results[i] = name, tensor.clone()  # it may be a buffer, which is about to be put back
        return results

    def observe(
        self, arrays: Sequence[Array], forced: Reads = EMPTY, rounding: int = 0
    ) -> Observation:
        if self.call.is_meta:
            raise OnMetaDevice(
                f"subnet {quoted(self.name)} is on the meta device and has no weights: "
                "it can be locked and checked, but not exported"
            )
        tensors = self.tensors(arrays)
        watcher = Watcher(tensors, forced, rounding)
        with (
            restored(self.module) as snapshot,
            patched(torch, "cond", plain_cond),
            self._fresh_draws() as has_torch_drawn,
        ):
            outside = Snapshot(self.variables)  # not put back, since it is not the module's
            try:
                with python_draws(self.variables) as has_python_drawn, watcher:
                    results = self.called(tensors)
            except Exception as error:
                if forced and not watcher.failed_in_op and is_raised_on_purpose(error):
                    raise Raised(Observation([], watcher.reads, watcher.origins)) from error
                raise
            draws_in_python = has_python_drawn()
            has_drawn = draws_in_python or has_torch_drawn()
            changed = [*snapshot.changes(), *outside.changes()]
        outputs = [to_array(tensor, copy=False) for _, tensor in results]
        if has_fast_path(self.module) and not (forced or rounding):  # a watched run cannot take it
            outputs = list(map(without_its_nan, self.run(arrays), outputs))
        return Observation(
            outputs,
            watcher.reads,
            watcher.origins,
            watcher.ops,
            watcher.numbers,
            changed,
            watcher.noise or ("" if has_drawn else None),
            watcher.saturates,
            watcher.compared,
            draws_in_python,
            not _TRACER_TESTS.isdisjoint(self.variables.names),
            [watcher.lineage.origin_of(tensor) for _, tensor in results],
        )

    def made_inputs(self, sizes: Sizes) -> list[Array]:
        assert self.subnet.make_inputs is not None
        try:
            call = Call(self.module, self.subnet.make_inputs(sizes))
        except Exception as error:
            raise CannotCompare(
                f"`make_inputs` failed at {sizes_text(sizes)}: {cause_of(error)}"
            ) from error
        if call.names != self.call.names:
            raise CannotCompare(
                f"`make_inputs` gave {listing(call.names)}, "
                f"but the example has {listing(self.call.names)}"
            )
        return [to_array(tensor) for tensor in call.tensors]
