"""Wraps one PyTorch subnet as a source, which gives its signature and runs at any size."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path as Folder
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from remodeler.appliers.examples import Array, Examples
from remodeler.appliers.pytorch.module import RemodeledModule, wrap
from remodeler.appliers.pytorch.tensors import to_array
from remodeler.dims import Sizes
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.providers.assumptions import Path, Reads
from remodeler.providers.inner_values import Record
from remodeler.providers.pytorch.calls import FlatModule, call_within
from remodeler.providers.pytorch.discovery import Discovery, discover
from remodeler.providers.pytorch.inner_values import record_of_module
from remodeler.providers.pytorch.noise import FixedDraws
from remodeler.providers.pytorch.python_draws import extreme_draws, own_generators, torch_draws
from remodeler.providers.pytorch.runnable import Runnable
from remodeler.providers.pytorch.spilled_weights import spilled_weights
from remodeler.providers.pytorch.state import Agree, held_tensors, state_that_is_read
from remodeler.providers.pytorch.trace.size_shims import exact_size_arithmetic, following_sizes
from remodeler.providers.spill import Spill
from remodeler.providers.timekeeping import allow_for, on_the_clock
from remodeler.torch_internals import masks_as_given

_log = logging.getLogger(__name__)

_FEWER_AXES = "give a module of your own fewer dynamic `axes` in its `rm.Subnet`."


class _OpCounter(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self.count += isinstance(result, torch.Tensor)
        return result


class TorchSource(Runnable):
    @cached_property
    def _discovery(self) -> Discovery:
        _log.info("discovering the signature of %s", quoted(self.name))
        with on_the_clock(self.name, "discovering its signature", _FEWER_AXES):
            allow_for(self)
            try:
                return discover(self)
            except RemodelerError as error:
                raise RemodelerError(f"subnet {quoted(self.name)}: {error}") from error.__cause__

    @cached_property
    def bulk(self) -> tuple[int, int]:
        """The ops of one call, and the bytes of the weights."""
        with suppress(Exception), _OpCounter() as counter:  # discovery says why a call fails
            self.results([to_array(tensor) for tensor in self.call.tensors])
        weights = chain(self.module.parameters(), self.module.buffers())
        return counter.count, sum(each.numel() * each.element_size() for each in weights)

    def set_aside(self, spill: Spill) -> AbstractContextManager[None]:
        return spilled_weights(self.module, spill)

    @property
    def signature(self) -> SubnetSignature:
        return self._discovery.signature

    @cached_property
    def examples(self) -> Examples:
        return self._discovery.examples

    @property
    def known_paths(self) -> list[Path]:
        return self._discovery.paths.known

    def path_at(self, sizes: Sizes, reads: Reads) -> Path:
        return self._discovery.paths.at(sizes, reads)

    def remodeled(self, plan: SubnetPlan) -> RemodeledModule:
        return wrap(self.module, self.call, self.examples, plan)

    @property
    def followed_modules(self) -> list[str]:
        """The Python modules in which a trace follows sizes through `int()` and the like."""
        return sorted(space.get("__name__", "") for space in self._discovery.paths.lossy)

    def traceable(self, plan: SubnetPlan) -> RemodeledModule:
        """The wrapper for an exporter, in which sizes pass through `int()` and the like."""

        @contextmanager
        def following() -> Iterator[None]:
            lossy = self._discovery.paths.lossy
            with (
                following_sizes(lossy),
                exact_size_arithmetic(has_shims=bool(lossy)),
                masks_as_given(),
            ):
                yield

        call = call_within(self.call, following) if plan.final.input_symbols else self.call
        return wrap(self.module, call, self.examples, plan)

    def record(self, arrays: Sequence[Array], fed: Mapping[str | int, Array]) -> Record:
        return record_of_module(self, arrays, fed)

    def runs_at_extreme_draws(self, arrays: Sequence[Array]) -> list[list[Array]]:
        if own_generators(self.variables):
            return []
        runs, spaces = [], list(self.variables.namespaces.values())
        for are_high in (False, True):
            with extreme_draws(spaces, are_high=are_high), suppress(Exception):  # `log(0)`, say
                runs.append(self.run(arrays))
        return runs

    def lasting_state(self, calls: Sequence[Sequence[Array]], agree: Agree) -> list[str]:
        def run(arrays: Sequence[Array]) -> list[Array]:
            with torch_draws(0):
                return [to_array(tensor) for _, tensor in self.called(self.tensors(arrays))]

        return state_that_is_read(self.module, self.variables, run, calls, agree)

    def positioned(self, is_asked: bool) -> TorchSource:
        """The subnet with or without the input that `source.position_ids` adds."""
        if is_asked:
            raise RemodelerError(
                f"`source.position_ids` is for a Hugging Face decoder, and {quoted(self.name)} is "
                "none: a module of your own takes its positions as a parameter of `forward`"
            )
        return self

    def liftable(self, names: Sequence[str]) -> list[str]:
        """What `source.state` must list to lift these; nothing, if one is no buffer."""
        return list(names) if held_tensors(self.module).keys() >= set(names) else []

    def with_fixed_draws(self, folder: Folder) -> TorchSource:
        twin = copy.copy(self)
        twin.call = call_within(self.call, FixedDraws)
        twin.flat = FlatModule(self.module, twin.call)
        return twin
