"""One PyTorch subnet, to be run on arrays, before anything is known of its signature."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np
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
from remodeler.providers.assumptions import Observation, OnMetaDevice, Raised, Reads
from remodeler.providers.pytorch.frames import is_raised_on_purpose
from remodeler.providers.pytorch.ops import plain_cond
from remodeler.providers.pytorch.running import FlatModule, restored
from remodeler.providers.pytorch.snapshot import Snapshot
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.pytorch.variables import Variables
from remodeler.providers.pytorch.watching import Watcher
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
        with restored(self.module, on_meta=self.call.is_meta):
            self.reseed()
            return self.called(self.tensors(arrays))

    def reseed(self) -> None:
        """So that a random module shows it."""
        self._runs += 1
        torch.default_generator.manual_seed(self._runs)

    def called(self, tensors: Sequence[torch.Tensor]) -> list[tuple[str, torch.Tensor]]:
        """The results of the module as it is, which keeps what the call changes."""
        results = self.flat.named(tensors)
        for name, tensor in results:
            require_dense("output", name, tensor)
        # An output may be a buffer, which is about to be put back.
        return [(name, tensor.clone()) for name, tensor in results]

    def observe(
        self, arrays: Sequence[Array], forced: Reads = EMPTY, rounding: int = 0
    ) -> Observation:
        if self.call.is_meta:
            raise OnMetaDevice(
                f"subnet {quoted(self.name)} is on the meta device and has no weights: "
                "it can be locked and checked, but not exported"
            )
        tensors, generators = self.tensors(arrays), _other_generators()
        watcher = Watcher(tensors, forced, rounding)
        outside = Snapshot(self.variables)  # not put back, since it is not the module's
        with restored(self.module) as snapshot, patch.object(torch, "cond", plain_cond):
            self.reseed()
            seeded = torch.get_rng_state()
            try:
                with watcher:
                    results = self.called(tensors)
            except Exception as error:
                is_plain = not (watcher.failed_in_op or watcher.has_chosen_since_forced)
                if forced and is_plain and is_raised_on_purpose(error):
                    raise Raised from error
                raise
            has_drawn = not torch.get_rng_state().equal(seeded) or _other_generators() != generators
            changed = [*snapshot.changes(), *outside.changes()]
        return Observation(
            [to_array(tensor) for _, tensor in results],
            watcher.reads,
            watcher.varying,
            watcher.ops,
            watcher.numbers,
            changed,
            watcher.noise or ("" if has_drawn else None),
            watcher.saturates,
            watcher.compared,
            _other_generators() != generators,
            not _TRACER_TESTS.isdisjoint(self.variables.names),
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


def _other_generators() -> tuple[object, str]:
    """The state of Python's and NumPy's own random numbers."""
    _, key, *position = np.random.get_state()
    return random.getstate(), f"{key[:4]} {position}"
