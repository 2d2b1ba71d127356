"""Gives the shapes that a contract admits in the forms that runtimes take: a span, or a list."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import inf, prod
from typing import NamedTuple

from remodeler.contracts.contract import Contract
from remodeler.dims import Dim, Sizes, bounds, substitute, symbols_of
from remodeler.model.signature import Shape
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted


class Span(NamedTuple):
    least: int
    greatest: int | None

    def __str__(self) -> str:
        if self.least == self.greatest:
            return str(self.least)
        return f"{self.least}..{'' if self.greatest is None else self.greatest}"


def span(contract: Contract, dim: Dim | None) -> Span:
    """No admitted size of the dim lies outside it."""
    if dim is None:
        return Span(0, None)
    ranges = {name: (r.least, r.greatest) for name, r in contract.ranges.items()}
    rows = contract.rows if contract.rows and symbols_of(dim) & contract.rows[0].keys() else ({},)
    lows, highs = zip(*(bounds(substitute(dim, row), ranges) for row in rows), strict=True)
    return Span(int(max(min(lows), 0)), None if max(highs) == inf else int(max(highs)))


def static_shape(contract: Contract, shape: Shape) -> Shape:
    """The shape, with a number for each dim that has only one size."""
    spans = (span(contract, dim) for dim in shape)
    return tuple(low if low == high else dim for dim, (low, high) in zip(shape, spans, strict=True))


def declared_shapes(contract: Contract, shape: Shape) -> tuple[Shape, Shape]:
    """How an exported ONNX file may declare it. The first release kept every symbol."""
    return static_shape(contract, shape), shape


def is_enumerated(contract: Contract) -> bool:
    return any(len(set(sizes.values or ())) > 1 for sizes in contract.ranges.values())


def combination_count(contract: Contract) -> float:
    """How many `combinations` there are before the assertions have spoken. It may be infinite."""
    counts = [_count(sizes) for sizes in _outside_rows(contract).values()]
    return inf if inf in counts else (len(contract.rows) or 1) * prod(counts)


def combinations(contract: Contract) -> Iterator[Sizes]:
    """Every admitted choice of sizes. All symbols must be bounded."""
    free = _outside_rows(contract)
    choices = [
        dict.fromkeys(r.values or range(r.least, int(r.greatest) + 1, r.step))
        for r in free.values()
    ]
    for row, chosen in product(contract.rows or ({},), product(*choices)):
        sizes = {**row, **dict(zip(free, chosen, strict=True))}
        if contract.objection(sizes) is None:
            yield sizes


def beyond_spans(contract: Contract) -> list[str]:
    """What the contract asks that a span for each axis does not say."""
    asked = [
        f"{quoted(name)} is {sizes}"
        for name, sizes in _outside_rows(contract).items()
        if sizes.step > 1 or _count(sizes) < sizes.greatest - sizes.least + 1
    ]
    if len(contract.rows) > 1:
        asked.append(f"the sizes of {listing(contract.rows[0])} are one of `enumerated_sizes`")
    ranges = {name: (r.least, r.greatest) for name, r in contract.ranges.items()}
    asked += [
        f"{quoted(text)} holds"
        for text, assertion in contract.assertions.items()
        if any(bounds(margin, ranges)[0] < 0 for margin in assertion.margins)
    ]
    return asked


def _outside_rows(contract: Contract) -> dict[str, SymbolRange]:
    listed = contract.rows[0] if contract.rows else {}
    return {name: sizes for name, sizes in contract.ranges.items() if name not in listed}


def _count(sizes: SymbolRange) -> float:
    if sizes.values is not None:
        return len(set(sizes.values))
    return inf if sizes.greatest == inf else (sizes.greatest - sizes.least) // sizes.step + 1
