"""`--static` makes one variant for each combination of a boundary's listed sizes."""

from __future__ import annotations

from itertools import product
from math import prod

from remodeler.contracts.contract import Contract
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import full_listing, listing, quoted
from remodeler.resolve.subnet import Resolved
from remodeler.resolve.variants import Variant

MOST_BUCKETS = 256


def buckets(resolved: Resolved) -> list[Variant]:
    """For a boundary that has no error."""
    final = resolved.final
    contract, name = Contract(final), quoted(final.name)
    rows = contract.rows or ({},)
    free = {n: sizes for n, sizes in contract.ranges.items() if n not in rows[0]}
    listed = {n: r.values or ((r.least,) if r.least == r.greatest else ()) for n, r in free.items()}
    if unlisted := [n for n, values in listed.items() if not values]:
        raise RemodelerError(
            f"--static needs every size of {name} listed, and has none for "
            f"{full_listing(unlisted)}: pin or collapse it, or write "
            f"`{unlisted[0]}: {{values: [16, 32]}}` under `symbols`"
        )
    if unknown := [tensor.name for tensor in final.inputs if None in tensor.shape]:
        raise RemodelerError(
            f"--static cannot pin {listing(unknown)} of {name}: an axis has no size and no symbol"
        )
    if (count := len(rows) * prod(map(len, listed.values()))) > MOST_BUCKETS:
        raise RemodelerError(
            f"{name} has {count} combinations of sizes, and --static writes up to {MOST_BUCKETS}: "
            "list those that are needed in `enumerated_sizes`"
        )
    choices = list(product(*listed.values()))
    every = ({**row, **dict(zip(listed, own, strict=True))} for row in rows for own in choices)
    return [
        resolved.scope.variant._replace(pins={n: sizes[n] for n in contract.ranges})
        for sizes in every
        if contract.objection(sizes) is None
    ]
