"""Merges a variant's keys over its subnet's block, and tracks which of them set each key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from remodeler.model.diagnostic import KeyPath
from remodeler.model.frozen import EMPTY, FrozenDict
from remodeler.model.registry import SubnetRules, VariantRules


class Variant(NamedTuple):
    """One boundary of a subnet. Paths here start below the subnet's name."""

    key: str | None = None  # in `variants`
    pins: Mapping[str, int] = EMPTY  # those of one static size, which no file holds

    def name_under(self, subnet: str) -> str:
        sizes = (f"{name}_{size}" for name, size in self.pins.items())
        own = "-".join(filter(None, (self.key, *sizes)))
        return f"{subnet}.{own}" if own else subnet

    def over(self, shared: SubnetRules) -> SubnetRules:
        rules = shared if self.key is None else _merged(shared, shared.variants[self.key])
        if self.pins:
            rules = _merged(rules, VariantRules.model_construct(eval_symbols=self.pins))
        return rules

    def origin(self, shared: SubnetRules, path: KeyPath) -> KeyPath:
        """Where a place in the merged block was written."""
        if self.key is None or not path:
            return path
        own = _depth(shared.variants[self.key], path)
        is_own = own == len(path) or own > _depth(shared, path)
        return ("variants", self.key, *path) if is_own else path

    def holes(self, unread: Iterable[KeyPath]) -> Iterator[KeyPath]:
        """What the reader had to drop, as places in the merged block."""
        for path in unread:
            if path[:1] != ("variants",):
                yield path
            elif self.key is None:  # no variant is left, and any may have had pins
                yield ("eval_symbols",)
            elif path[1:2] == (self.key,):
                yield path[2:]


def variants_of(rules: SubnetRules) -> list[Variant]:
    return [Variant(key) for key in rules.variants] or [Variant()]


def _entries(value: object) -> Mapping[Any, Any] | None:
    if isinstance(value, BaseModel):
        return {key: getattr(value, key) for key in value.model_fields_set}
    return value if isinstance(value, Mapping) else None


def _merged(below: Any, above: Any) -> Any:
    old, new = _entries(below), _entries(above)
    if old is None or new is None:
        return above
    update = {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(below, BaseModel):
        return below.model_copy(update=update)
    return FrozenDict({**old, **update})


def _depth(value: object, path: KeyPath) -> int:
    """How much of the path is written. A list or a scalar holds all that is below it."""
    for depth, step in enumerate(path):
        if (entries := _entries(value)) is None:
            break
        if step not in entries:
            return depth
        value = entries[step]
    return len(path)
