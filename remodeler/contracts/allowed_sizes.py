"""Finds sizes that meet a contract's assertions. `check` and `export` share it, to agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from remodeler.contracts.contract import Contract
from remodeler.dims import Sizes
from remodeler.dims.conditions import Condition
from remodeler.dims.search import EFFORT, Undecided, find_sizes
from remodeler.model.errors import RemodelerError
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted


def allowed_sizes(
    assertions: Condition,
    ranges: Mapping[str, SymbolRange],
    rows: Sequence[Mapping[str, int]],
    near: Mapping[str, int] | None = None,
) -> Sizes | None:
    """In the first row that has any; None where there are none. Raises `Undecided`.

    Whatever is found with no `near` is also found with one.
    """
    defaults = {name: sizes.default for name, sizes in ranges.items() if sizes.default is not None}
    effort = EFFORT // max(len(rows), 1)  # for all rows together
    is_undecided = False
    for row in rows or [{}]:
        fixed = {name: SymbolRange.model_construct(values=(size,)) for name, size in row.items()}
        try:
            found = find_sizes(assertions, {**ranges, **fixed}, near or defaults, effort)
        except Undecided:
            is_undecided = True
            continue
        if found is not None:
            return found
    if is_undecided and near:
        return allowed_sizes(assertions, ranges, rows)
    if is_undecided:
        raise Undecided
    return None


def default_sizes(contract: Contract, example: Mapping[str, int], *, floor: int = 0) -> Sizes:
    """The declared defaults, or else the example's sizes; from `floor` up where that is allowed."""
    sizes = {}
    for name, allowed in contract.ranges.items():
        wanted = example[name] if allowed.default is None else allowed.default
        sizes[name] = allowed.nearest(max(wanted, floor))
    rows = sorted(contract.rows, key=lambda row: min(row.values()) < floor)
    try:
        found = allowed_sizes(contract.asserted, contract.ranges, rows, sizes)
    except Undecided:
        found = None
    if found is None:
        raise RemodelerError(
            f"no sizes were found that keep the assertions of {quoted(contract.signature.name)}: "
            "give each symbol a `default` that does"
        )
    return found
