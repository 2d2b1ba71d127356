"""Naming the symbol that is meant, where a registry gives the index of an input's axis."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from remodeler.dims import name_of
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.spelling import full_listing
from remodeler.schema.tree import Fault

_MOST_INPUTS = 64  # whose symbols are offered
_INDEX = re.compile(r"expected (?:a symbol .*|(`input.SYMBOL`),) found `(?:(.+)\.)?(-?\d{1,3})`")


def with_own_symbols(faults: list[Fault], signatures: Iterable[SubnetSignature]) -> list[Fault]:
    tensors = {each.name: {t.name: t for t in each.inputs} for each in signatures if faults}
    return [_with_own_symbol(fault, tensors) for fault in faults]


def _with_own_symbol(fault: Fault, tensors: Mapping[Any, Mapping[Any, TensorSignature]]) -> Fault:
    path, match = fault.diagnostic.path, _INDEX.fullmatch(fault.diagnostic.message)
    if not (match and path) or "renamed_symbols" in path:
        return fault
    own = tensors.get(path[0], {})
    is_binding, source, axis = match[1], match[2], int(match[3])
    owner = path[path.index("inputs", 1) + 1] if "inputs" in path[1:-1] else None
    named = source if is_binding else owner
    names = islice(own, _MOST_INPUTS) if named is None else [named]
    inputs = [own[name] for name in names if name in own and not (is_binding and name == owner)]
    words = {
        f"{t.name}.{name}" if is_binding else name: None
        for t in inputs
        if -len(t.shape) <= axis < len(t.shape) and (name := name_of(t.shape[axis]))
    }
    if words:
        help = f"write {'one of ' if len(words) > 1 else ''}{full_listing(words)}"
    elif len(inputs) == 1:
        help = f"axis {axis} has no symbol, since the input is {inputs[0]}"
    else:
        return fault
    return Fault(fault.diagnostic.model_copy(update={"help": help}), fault.at)
