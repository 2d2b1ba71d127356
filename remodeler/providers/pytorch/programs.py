"""Loads exported programs and `.pt2` files, which bring their own example, axes and ranges."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from remodeler.appliers.pytorch.call import Arguments, Call
from remodeler.dims import Dim, name_of
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted
from remodeler.patches import silenced
from remodeler.providers.pytorch.axes import named_axes
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.safe_loading import HoldsCode, screen
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.pytorch.trace.symbolic import to_dim
from remodeler.providers.pytorch.trace.torch_export import Axis, trace_of
from remodeler.torch_internals import pytree


def load_program(path: Path, *, trust: bool = False) -> torch.export.ExportedProgram:
    """Without `trust`, it refuses a file that torch would run code from."""
    if not path.is_file():
        raise RemodelerError(f"there is no file {path}")
    try:
        with silenced(), path.open("rb") as stream:  # once, so that what was screened is loaded
            if not trust:
                screen(stream)
                stream.seek(0)
            return torch.export.load(stream)
    except HoldsCode as part:
        raise RemodelerError(
            f"{path} was not opened: it holds {part}, and torch could run code from that"
            "\n  help: if you trust whoever made the file, add `--trust` (`trust=True` in Python)"
        ) from None
    except Exception as error:
        message = f"{path} is no program saved by `torch.export.save`: {cause_of(error)}"
        raise RemodelerError(message) from error


def program_source(name: str, program: torch.export.ExportedProgram) -> TorchSource:
    if program.example_inputs is None:
        raise RemodelerError(f"the program of {quoted(name)} was saved without its example inputs")
    with silenced():
        module = program.module()
    example = Arguments(program.example_inputs)
    call = Call(module, example)
    # The program lists keyword arguments as they were given, and the call as `forward` has them.
    order = {id(tensor): i for i, tensor in enumerate(pytree.tree_leaves(tuple(example)))}
    ranked = sorted(range(len(call.tensors)), key=lambda i: order[id(call.tensors[i])])
    traced = dict(zip(ranked, trace_of(program).inputs, strict=True))
    expressions = {(i, axis): e for i in sorted(traced) for axis, e in enumerate(traced[i])}
    groups: dict[Any, list[Axis]] = {}
    for place, expression in expressions.items():
        for each in sorted(getattr(expression, "free_symbols", ()), key=str):
            groups.setdefault(each, []).append(place)
    named = named_axes(list(groups.values()), call.names, [tuple(t.shape) for t in call.tensors])
    symbols: dict[Any, Dim] = {each: named[axes[0]] for each, axes in groups.items()}
    axes: dict[str, dict[int, str]] = {}
    for (i, axis), expression in expressions.items():
        if not isinstance(dim := to_dim(expression, symbols), int | None):
            axes.setdefault(call.names[i], {})[axis] = str(dim)
    ranges = {
        str(name_of(dim)): _range(program.range_constraints.get(each))
        for each, dim in symbols.items()
    }
    declared = Declared(symbols={name: sizes for name, sizes in ranges.items() if sizes})
    return TorchSource(name, Subnet(module, example, axes), declared)


def _range(bounds: Any) -> SymbolRange | None:
    if bounds is None:
        return None
    low = int(bounds.lower) if bounds.lower > 2 else None  # torch traces from 2, and runs from 1
    high = int(bounds.upper) if bounds.upper < 2**62 else None
    return SymbolRange(min=low, max=high) if low or high else None
