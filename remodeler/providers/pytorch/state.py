"""Checks whether one call of a module changes the results of a later one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch

from remodeler.appliers.examples import Array
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.snapshot import Snapshot
from remodeler.providers.pytorch.variables import Variables
from remodeler.torch_internals import own_tables

# A counter is set to these, which take it past any limit, and to a multiple of any usual period.
_COUNTS = (*range(2, 6), 2**10 * 3**3 * 5**6 - 1, 2**10 * 3**3 * 5**6, 720720 - 1, 720720)
_LONG_HISTORY = 2**12

Run = Callable[[Sequence[Array]], list[Array]]
Agree = Callable[[list[Array], list[Array]], bool]


def state_that_is_read(
    module: torch.nn.Module,
    variables: Variables,
    run: Run,
    calls: Sequence[Sequence[Array]],
    agree: Agree,
) -> list[str]:
    """The names of such state. `run` calls the module as it is, on one of `calls`."""
    fresh = []
    for arrays in calls:
        with suppress(Exception), restored(module):
            fresh.append((arrays, run(arrays)))

    def is_as_new(arrays: Sequence[Array], results: list[Array]) -> bool:
        try:
            return agree(run(arrays), results)
        except Exception:
            return False

    def differs_after(first: Sequence[Array]) -> list[str]:
        outside = Snapshot(variables)
        with restored(module) as snapshot:
            run(first)
            is_harmless = all(is_as_new(*call) for call in (*fresh, fresh[0]))
            return [] if is_harmless else list(snapshot.changes() or outside.changes())

    for first, _ in fresh:
        if names := differs_after(first):
            return names
    with restored(module), ExitStack() as stack:
        run(fresh[0][0])
        settled, outside = Snapshot(module), Snapshot(variables)
        stack.callback(outside.restore)
        run(fresh[0][0])
        counters = settled.changes() | outside.changes()  # a cache would not change again
        for name, (holder, key) in counters.items():
            for _ in _far_states(holder, key):
                if not is_as_new(*fresh[0]):
                    return [name]
    return []


def held_tensors(module: torch.nn.Module) -> dict[str, tuple[Any, str]]:
    """Its buffers and plain tensors, by path: the table that holds each, and its key there."""
    return {
        f"{path}.{key}" if path else key: (table, key)
        for path, each in module.named_modules()
        if not isinstance(each, torch.jit.ScriptModule)
        for table in (*own_tables(each), vars(each))
        for key, value in table.items()
        if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter)
    }


def _far_states(holder: Any, key: Any) -> Iterator[None]:
    """Sets a counter or a history as many more calls would."""
    value = holder if key is None else holder[key]
    if isinstance(value, list) and value:
        value.extend(value[-1:] * _LONG_HISTORY)
        yield
    for count in _COUNTS:
        if isinstance(value, torch.Tensor) and value.numel() == 1 and value.dtype != torch.bool:
            (holder if key is None else holder[key]).copy_(torch.tensor(count))
            yield
        elif type(value) in (int, float):
            holder[key] = type(value)(count)
            yield
