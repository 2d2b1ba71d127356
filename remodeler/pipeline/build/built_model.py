"""Takes the fingerprint of the PyTorch subnets that a factory has built."""

from __future__ import annotations

import dis
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from remodeler.appliers.pytorch.tensors import to_array
from remodeler.model.errors import cause_of
from remodeler.model.spelling import quoted
from remodeler.patches import silenced
from remodeler.pipeline.build.fingerprint import Fingerprint, Unknowable, nested_in
from remodeler.providers.own_modules import is_installed
from remodeler.providers.pytorch.calls import has_torchscript, restored
from remodeler.providers.pytorch.python_draws import torch_draws
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.weights import named_weights, tensor_hash, weights_hash

# A `forward` that names one of these may depend on what no object holds.
_OUTSIDE = {
    *("open", "read_text", "read_bytes", "exists", "listdir", "environ", "getenv"),
    *("load", "load_file", "loadtxt", "fromfile", "safe_open", "from_pretrained"),
    *("globals", "exec", "import_module", "__import__"),
}


@contextmanager
def seeded() -> Iterator[None]:
    """So that an example from `torch.randn` is the same in each build."""
    states = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        with torch_draws(0):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def torch_hashes(source: TorchSource, root: Path) -> tuple[str, str]:
    """Of its weights, and of all else. Raises `Unknowable`."""
    if has_torchscript(source.module):
        raise Unknowable("it holds TorchScript, which cannot be looked into")
    weights = {id(tensor): name for name, tensor in named_weights(source.module)}

    def stand_in(value: Any) -> object:
        if isinstance(value, torch.Tensor):
            return type(value), weights.get(id(value)) or tensor_hash(value), vars(value)
        if isinstance(value, torch.nn.Module):  # one with a parametrization refuses to be copied
            return type(value), _attributes_of(value)
        return (value.get_state(),) if isinstance(value, torch.Generator) else None

    fingerprint = Fingerprint(root, stand_in)
    fingerprint.add(type(source), source.subnet, source.declared)
    _add_a_run(fingerprint, source, weights)
    return weights_hash(source.module), fingerprint.digest


def _attributes_of(module: torch.nn.Module) -> dict[str, object]:
    """torch numbers hooks across the process, and only their order matters."""
    tables = {
        name: table
        for name, table in vars(module).items()
        if "_hooks" in name and isinstance(table, dict) and all(type(n) is int for n in table)
    }
    numbers = sorted({number for table in tables.values() for number in table})
    return vars(module) | {
        name: [(numbers.index(number), hook) for number, hook in table.items()]
        for name, table in tables.items()
    }


def _add_a_run(fingerprint: Fingerprint, source: TorchSource, weights: Mapping[int, str]) -> None:
    """A run shows the code that was patched into a library, and values that came from elsewhere."""
    ran: dict[CodeType, tuple[dict[str, Any], tuple[object, ...]]] = {}

    def note(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event == "call" and code not in ran and not is_installed(code.co_filename):
            cells = (frame.f_locals.get(name) for name in code.co_freevars)
            settings = tuple(each for each in cells if isinstance(each, int | float | str))
            ran[code] = frame.f_globals, settings

    calls, before = _Calls(weights), sys.getprofile()
    tensors = source.tensors([to_array(tensor) for tensor in source.call.tensors])
    try:
        with restored(source.module), silenced(), seeded(), calls:
            sys.setprofile(note)
            try:
                source.flat.named(tensors)
            finally:
                sys.setprofile(before)
    except Exception as error:
        raise Unknowable(f"it fails on its own example ({cause_of(error)})") from error
    fingerprint.add(calls.log)
    for code, (space, settings) in ran.items():
        if code.co_name != "<module>":  # an import runs only once, and counts by what it gives
            fingerprint.add_code(code, space)
            fingerprint.add(settings)
    _refuse_outside([code for code in ran if code.co_name != "<module>"], fingerprint.codes)


def _refuse_outside(ran: list[CodeType], known: list[CodeType]) -> None:
    """In the code that ran, and in what that names, since another size may call it."""
    todo, reached, own = list(ran), set(ran), {each.co_name for each in known}
    while todo:
        code = todo.pop()
        names = {name for inner in nested_in(code) for name in inner.co_names}
        steps = (step for inner in nested_in(code) for step in dis.get_instructions(inner))
        attributes = {s.argval for s in steps if s.opname.endswith(("_ATTR", "_METHOD", "_FROM"))}
        # The user's own `exists(x)` is followed like any function, unlike a `path.exists()`.
        if outside := sorted(_OUTSIDE & (names - (own - attributes))):
            told = f"{quoted(code.co_qualname)} uses {quoted(outside[0])}"
            raise Unknowable(f"{told} while the model runs, and so may read anything")
        named = {each for each in known if each.co_name in names} - reached
        todo += named
        reached |= named


class _Calls(TorchFunctionMode):
    """Lists what enters each op, and no result, which another processor may round otherwise."""

    def __init__(self, weights: Mapping[int, str]) -> None:
        super().__init__()
        self._weights, self._made = weights, WeakIdKeyDictionary()
        self.log: list[object] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        self.log.append((name, self._told([args, list((kwargs or {}).items())])))
        result = func(*args, **kwargs or {})
        for each in result if isinstance(result, tuple | list) else [result]:
            if isinstance(each, torch.Tensor):
                self._made[each] = len(self.log)
        return result

    def _told(self, value: Any) -> object:
        if isinstance(value, torch.Tensor):
            return self._weights.get(id(value)) or self._made.get(value) or tensor_hash(value)  # type: ignore[no-untyped-call]
        if isinstance(value, slice):
            value = value.start, value.stop, value.step
        if isinstance(value, tuple | list):
            return tuple(map(self._told, value))
        is_plain = isinstance(value, int | float | str | np.ndarray | np.generic | torch.dtype)
        return value if is_plain else type(value).__name__
