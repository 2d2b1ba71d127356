"""Merges the symbols that the source needs equal into one symbol of the contract."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from itertools import combinations
from typing import Any, TypeVar

from pydantic import BaseModel

from remodeler.contracts.readings import read_sizes
from remodeler.dims import Dim, Expr, substitute, symbol
from remodeler.dims.assertion import respell
from remodeler.dims.conditions import Comparison, all_of, symbols_in_condition
from remodeler.dims.expr import terms_of
from remodeler.dims.search import Undecided
from remodeler.model.errors import VerificationError
from remodeler.model.frozen import FrozenDict
from remodeler.model.naming import is_batch_name
from remodeler.model.plan import SizeReading, SubnetPlan
from remodeler.model.spelling import listing
from remodeler.search.ranges import calls_in
from remodeler.search.runs import Need
from remodeler.verification.sampler import Sampler

_Value = TypeVar("_Value")
_MOST_IN_A_NEED = 3


def equal_symbols(
    sampler: Sampler, needs: Iterable[Need], may_run: bool, spares_broadcasts: bool
) -> dict[str, str]:
    """By each symbol that is to go, the earlier one that it must equal."""
    order, kept = sampler.dynamic, dict[str, str]()
    groups = {symbols_in_condition(need.condition) for need in needs}
    pairs = {
        pair
        for group in groups
        if len(group) <= _MOST_IN_A_NEED
        for pair in combinations([name for name in order if name in group], 2)
    }
    for pair in sorted(pairs):
        first, second = sorted((kept.get(name, name) for name in pair), key=order.index)
        if first != second and _are_one(sampler, *pair, may_run, spares_broadcasts):
            kept = {old: first if new == second else new for old, new in kept.items()}
            kept[second] = first
    return kept


def is_equal_pair(relation: Comparison) -> bool:
    terms = dict(terms_of(relation.dim))
    is_of_names = all(len(factors) == 1 for factors in terms) and not calls_in(relation.dim)
    return relation.relation == "==" and is_of_names and sorted(terms.values()) == [-1, 1]


def _are_one(
    sampler: Sampler, first: str, second: str, may_run: bool, spares_broadcasts: bool
) -> bool:
    base, a, b = sampler.base, symbol(first), symbol(second)
    if base[first] != base[second]:
        return False
    differ = all_of([Comparison(a - b, "!="), sampler.servable])
    with suppress(Undecided):
        if sampler.find(all_of([differ, Comparison(a - 2), Comparison(b - 2)])) is not None:
            return False
        if not spares_broadcasts or (is_batch_name(first) and is_batch_name(second)):
            return True
        if not may_run:
            return sampler.find(differ) is None
        # A size of 1 may be meant to be broadcast, which a trace does not show.
        ones = (base | {name: 1} for name in (first, second) if base[name] != 1)
        allowed = (sizes for sizes in ones if sampler.contract.objection(sizes) is None)
        return all(sampler.attempt(sizes) is not None for sizes in allowed)
    return False


def with_symbols_joined(plan: SubnetPlan, kept: Mapping[str, str]) -> SubnetPlan:
    final, symbols = plan.final, dict(plan.final.symbols)
    for old, new in kept.items():
        if (sizes := symbols.pop(old, None)) is not None:
            symbols[new] = symbols[new].intersect(sizes) if new in symbols else sizes
    rows = [
        FrozenDict((kept.get(name, name), size) for name, size in row.items())
        for row in final.enumerated_sizes
        if all(row.get(kept.get(name, name), size) == size for name, size in row.items())
    ]
    for name in {*kept.values()} & {*symbols} & {*(rows[0] if rows else ())}:
        listed = symbols.pop(name)
        rows = [row for row in rows if listed.allows(row[name])]
    if (final.enumerated_sizes and not rows) or any(each.is_empty for each in symbols.values()):
        names = listing([*dict.fromkeys(kept.values()), *kept])
        raise VerificationError(
            f"{names} must be equal, and the registry gives them no common size"
        )
    dims = {old: symbol(new) for old, new in kept.items()}
    stated = {
        "symbols": FrozenDict(symbols),
        "enumerated_sizes": tuple(rows),
        "extensions": tuple(respell(text, lambda n: kept.get(n, n)) for text in final.extensions),
    }
    return _restated(plan, dims, stated)


def with_symbols_pinned(plan: SubnetPlan, pins: Mapping[str, int]) -> SubnetPlan:
    """None of them may be in `enumerated_sizes`."""
    final = plan.final
    stated = {
        "symbols": FrozenDict((n, sizes) for n, sizes in final.symbols.items() if n not in pins),
        "extensions": tuple(respell(t, lambda n: str(pins.get(n, n))) for t in final.extensions),
    }
    return _restated(plan, pins, stated)


def _restated(plan: SubnetPlan, dims: Mapping[str, Dim], stated: Mapping[str, Any]) -> SubnetPlan:
    final = _substituted(plan.final, dims).model_copy(update=stated)
    slots = {tensor.name: slot for slot, tensor in enumerate(final.inputs)}
    readings = read_sizes({tensor.name: tensor.shape for tensor in final.inputs}).values()
    return _substituted(plan, dims).model_copy(
        update={
            "raw": plan.raw,
            "final": final,
            "readings": tuple(SizeReading(s, slots[n], axis, f) for s, n, axis, f in readings),
        }
    )


def _substituted(value: _Value, dims: Mapping[str, Dim]) -> _Value:
    """A copy of any part of a plan, with these symbols replaced in each of its dims."""
    found: Any = value
    if isinstance(value, Expr):
        found = substitute(value, dims)
    elif isinstance(value, BaseModel):
        found = value.model_copy(update={key: _substituted(part, dims) for key, part in value})
    elif is_dataclass(value) and not isinstance(value, type):
        parts = {each.name: _substituted(getattr(value, each.name), dims) for each in fields(value)}
        found = replace(value, **parts)
    elif isinstance(value, FrozenDict):
        found = FrozenDict((key, _substituted(part, dims)) for key, part in value.items())
    elif isinstance(value, tuple):
        found = getattr(value, "_make", tuple)(_substituted(part, dims) for part in value)
    return found  # type: ignore[no-any-return]
