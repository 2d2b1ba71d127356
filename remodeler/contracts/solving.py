"""Sizes that keep a contract's assertions. `check` and `export` both ask here, so they agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from remodeler.dims import Sizes
from remodeler.dims.conditions import Condition
from remodeler.dims.search import EFFORT, Undecided, find_sizes
from remodeler.model.sizes import SymbolRange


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
