"""Keeps the source's requirements on its sizes as nodes.

The lowered graph has lost the shape arithmetic that would have failed at other sizes, and its dims
are simplified by these facts. Without them it could run where the source cannot, and be wrong.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from remodeler.dims import Ranges, bounds, substitute, symbol, symbols_of
from remodeler.ir.ops.sizes import Relation, Require
from remodeler.onnxgraph.shapes.infer import Inference

_RELATIONS: dict[str, Relation] = {
    "equals": "equal",
    "is at least": "reach",
    "is a multiple of": "be_a_multiple_of",
    "broadcasts with": "broadcast_with",
}


def requirements(inference: Inference, promised: Ranges) -> dict[Require, str]:
    """Each with the node that it stems from. `promised` holds the range of each input symbol."""
    found: dict[Require, str] = {}
    for name, requirement in _of_single_symbols(inference, promised):
        causes = [c for c in inference.constraints if name in symbols_of(c.left - c.right)]
        found[requirement] = causes[-1].node if causes else "the graph"
    for constraint in inference.constraints:
        requirement = Require(constraint.left, _RELATIONS[constraint.relation], constraint.right)
        ranges = {name: inference.ranges[name] for name in promised}
        if not _is_proven(requirement, ranges):
            found.setdefault(requirement, constraint.node)
    return found


def _of_single_symbols(inference: Inference, promised: Ranges) -> Iterator[tuple[str, Require]]:
    for name, (least, greatest) in promised.items():
        size, (low, high) = symbol(name), inference.ranges[name]
        if low > least:
            yield name, Require(size, "reach", int(low))
        if high < greatest:
            yield name, Require(int(high), "reach", size)
        if name in inference.multiples:
            yield name, Require(size, "be_a_multiple_of", inference.multiples[name])
        if name in inference.equalities and not least == greatest == inference.equalities[name]:
            yield name, Require(size, "equal", inference.equalities[name])


def _is_proven(requirement: Require, ranges: Ranges) -> bool:
    low, high = bounds(substitute(requirement.left - requirement.right, {}, ranges), ranges)
    return low >= 0 and high <= (inf if requirement.relation == "reach" else 0)
