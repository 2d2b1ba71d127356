"""Naming the symbol that is meant, where a registry gives the index of an input's axis."""

from __future__ import annotations

import re
from collections.abc import Iterable

from remodeler.dims import name_of
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import full_listing
from remodeler.schema.tree import Fault

_INDEX = re.compile(r"expected (?:a symbol .*|(`input.SYMBOL`),) found `(?:(.+)\.)?(-?\d{1,3})`")


def with_own_symbol(fault: Fault, signatures: Iterable[SubnetSignature]) -> Fault:
    path, match = fault.diagnostic.path, _INDEX.fullmatch(fault.diagnostic.message)
    inputs = [t for each in signatures if (each.name,) == path[:1] for t in each.inputs]
    if not (match and inputs) or "renamed_symbols" in path:
        return fault
    is_binding, source, axis = match[1], match[2], int(match[3])
    owner = path[path.index("inputs", 1) + 1] if "inputs" in path[1:-1] else None
    if is_binding:
        inputs = [t for t in inputs if t.name != owner and source in (None, t.name)]
    else:
        inputs = [t for t in inputs if owner in (None, t.name)]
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
