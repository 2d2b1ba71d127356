"""Makes patterns for tensors whose names differ only by a number, as a cache's layers do."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence

from remodeler.model.patterns import matches
from remodeler.model.signature import TensorSignature

_MANY = 5


def families(
    tensors: Sequence[TensorSignature], kind: Callable[[TensorSignature], Hashable]
) -> dict[str, list[TensorSignature]]:
    """The tensors by pattern or by name, in order. A pattern fits just its own, all of one kind."""
    by_name, pattern_of = {tensor.name: tensor for tensor in tensors}, dict[str, str]()
    for stars in ("[0-9].*", "[0-9]+"):  # `past_*` where that serves, or else `past_*_key`
        groups: dict[str, list[str]] = {}
        for name in (name for name in by_name if name not in pattern_of and "*" not in name):
            groups.setdefault(re.sub(stars, "*", name), []).append(name)
        for pattern, names in groups.items():
            is_alike = len(names) >= _MANY and len({kind(by_name[name]) for name in names}) == 1
            if is_alike and pattern != "*" and list(matches(pattern, by_name)) == names:
                pattern_of |= dict.fromkeys(names, pattern)
    found: dict[str, list[TensorSignature]] = {}
    for tensor in tensors:
        found.setdefault(pattern_of.get(tensor.name, tensor.name), []).append(tensor)
    return found


def shortened(tensors: Sequence[TensorSignature]) -> list[str]:
    """Their names as a list, with patterns where those keep the order."""
    found = families(tensors, lambda tensor: None)
    is_in_order = [tensor for family in found.values() for tensor in family] == list(tensors)
    return list(found) if is_in_order else [tensor.name for tensor in tensors]
