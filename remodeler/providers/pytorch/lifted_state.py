"""`source.state` turns the buffers that `forward` changes into inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.nesting import flat_outputs
from remodeler.appliers.pytorch.tensors import to_array
from remodeler.dims import symbols_of
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import listing, nearest_advice, quoted
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.python_draws import torch_draws
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.state import Agree, held_tensors
from remodeler.providers.pytorch.subnet import Subnet

_CALLS = 3


class LiftedSource(TorchSource):
    """`inner` is the subnet as its other edits leave it, and `plain` with none."""

    def __init__(self, plain: TorchSource, inner: TorchSource, edits: SourceEdits) -> None:
        held, names = held_tensors(plain.module), list(dict.fromkeys(edits.state))
        if stray := next((name for name in names if name not in held), None):
            advice = nearest_advice(stray, list(held)) if held else "it has none"
            raise RemodelerError(
                f"`state` names {quoted(stray)}, which is no buffer of "
                f"{quoted(plain.name)}: {advice}"
            )
        self.plain, self.edits, self._inner = plain, edits, inner
        self._places = {name: held[name] for name in names}
        self._first = {name: tensor.clone() for name, tensor in self._values().items()}
        outputs, history = self._history()
        outputs += [f"{name}_next" for name in names]
        taken = [*inner.call.names, *names]
        if twice := [n for side in (taken, outputs) for n in set(side) if side.count(n) > 1]:
            raise RemodelerError(
                f"`state` would give {quoted(plain.name)} a second {listing(twice)}"
            )
        # After some calls a state has values to test with, and one that grows has a size.
        warm = dict(zip(names, history[-1][-len(names) :], strict=True))
        growing = {
            name: {axis: _symbol(name, axis) for axis in self._moving_axes(name, tensor)}
            for name, tensor in warm.items()
        }
        empty = {
            symbol: SymbolRange(min=0)
            for name, axes in growing.items()
            for axis, symbol in axes.items()
            if self._first[name].shape[axis] == 0
        }

        def flat(call: Call) -> dict[str, torch.Tensor]:
            return dict(zip(call.names, call.tensors, strict=True)) | warm

        def make_inputs(sizes: dict[str, int]) -> dict[str, torch.Tensor]:
            assert inner.subnet.make_inputs is not None
            return flat(Call(inner.module, inner.subnet.make_inputs(sizes)))

        subnet = Subnet(
            _lifted(inner, self._places),
            flat(inner.call),
            {**_axes_of(inner), **growing},
            outputs,
            make_inputs if inner.subnet.make_inputs else None,
        )
        declared = replace(plain.declared, symbols={**plain.declared.symbols, **empty})
        super().__init__(plain.name, subnet, declared)
        if not self.call.is_meta:
            self._require_same_calls(history)

    @cached_property
    def signature(self) -> SubnetSignature:
        return super().signature.model_copy(update={"source": self.edits})

    @property
    def first_states(self) -> dict[str, Array]:
        return {name: to_array(tensor) for name, tensor in self._first.items()}

    def lasting_state(self, calls: Sequence[Sequence[Array]], agree: Agree) -> list[str]:
        prefix = "model." * (1 + (self._inner is not self.plain))
        return [name.removeprefix(prefix) for name in super().lasting_state(calls, agree)]

    def liftable(self, names: Sequence[str]) -> list[str]:
        more = self.plain.liftable(names)
        return [*self._places, *more] if more else []

    def _values(self) -> dict[str, torch.Tensor]:
        return {name: table[key] for name, (table, key) in self._places.items()}

    def _moving_axes(self, name: str, later: torch.Tensor) -> list[int]:
        first = self._first[name]
        if (first.ndim, first.dtype) != (later.ndim, later.dtype):
            raise RemodelerError(
                f"`forward` changes the rank or the type of {quoted(name)}, so it cannot be fed "
                "back: give the buffer those that it has after a call"
            )
        return [axis for axis in range(first.ndim) if first.shape[axis] != later.shape[axis]]

    def _history(self) -> tuple[list[str], list[list[torch.Tensor]]]:
        """The module's own outputs' names; and the outputs and buffers of calls in a row."""
        inner, history = self._inner, []
        with restored(inner.module, on_meta=inner.call.is_meta):
            for _ in range(_CALLS):
                try:
                    with torch_draws(0):
                        results = inner.called([tensor.clone() for tensor in inner.call.tensors])
                    states = [tensor.clone() for tensor in self._values().values()]
                except Exception as error:
                    raise RemodelerError(
                        f"the module fails when its example is given {_CALLS} times in a row: "
                        f"{cause_of(error)}"
                    ) from error
                history.append([*(tensor for _, tensor in results), *states])
        given = inner.subnet.outputs or [name for name, _ in results]
        return [given] if isinstance(given, str) else list(given), history

    def _require_same_calls(self, history: list[list[torch.Tensor]]) -> None:
        """Compare this source with the module, since verification will trust this source."""
        states = list(self._first.values())
        with restored(self.module):
            for due in history:
                tensors = [tensor.clone() for tensor in (*self._inner.call.tensors, *states)]
                with torch_draws(0):
                    got = [tensor for _, tensor in self.called(tensors)]
                states = got[-len(states) :]
                if not all(map(_is_same, got, due)):
                    raise RemodelerError(
                        f"with {listing(self._places)} fed back, {quoted(self.name)} gives other "
                        "results than by itself: `forward` may reach a buffer by another name"
                    )


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)


def _symbol(name: str, axis: int) -> str:
    return re.sub(r"\W|^(?=\d)", "_", f"{name}__{axis}", flags=re.ASCII).upper()


def _axes_of(source: TorchSource) -> dict[str, Any]:
    if source.subnet.axes is not None:
        return dict(source.subnet.axes)
    return {
        tensor.name: {axis: str(dim) for axis, dim in enumerate(tensor.shape) if symbols_of(dim)}
        for tensor in source.signature.inputs
    }


def _lifted(inner: TorchSource, places: dict[str, tuple[Any, str]]) -> torch.nn.Module:
    class Lifted(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = inner.module

        def forward(self, /, **_flat: torch.Tensor) -> tuple[torch.Tensor, ...]:
            before = [(table, key, table[key]) for table, key in places.values()]
            try:
                for name, (table, key) in places.items():
                    table[key] = _flat[name].clone()  # the module may write into it
                result = inner.call.invoke(self.model, [_flat[name] for name in inner.call.names])
                return (*flat_outputs(result), *(table[key] for table, key in places.values()))
            finally:
                for table, key, tensor in before:
                    table[key] = tensor

    return Lifted()
