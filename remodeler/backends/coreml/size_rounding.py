"""Rounds float arithmetic on sizes as Python does, though Core ML has no float64.

The contract bounds the sizes, so Python can be asked about each. The result is a fraction in whole
numbers where one always agrees, and else a table.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import torch

from remodeler.backends.blame import place_of_node
from remodeler.contracts.contract import Contract
from remodeler.dims import bounds, substitute, symbol
from remodeler.model.errors import UnconvertibleOp
from remodeler.model.plan import SubnetPlan
from remodeler.providers.pytorch.frames import model_frame, place_of
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.trace.size_formulas import (
    Formula,
    in_integers,
    ratio_of,
    rounded_ratio,
)
from remodeler.providers.pytorch.trace.size_tensors import ROUNDER, TENSORS, example_in, in_python
from remodeler.providers.pytorch.trace.symbolic import to_dim
from remodeler.torch_internals import expression_of

_LACK = "Core ML has no float64 for the arithmetic on sizes"
_REMEDY = "write it with `//`, or pin the sizes with `eval_symbols`"
_MOST_SWEPT = 2**19
_LONGEST_DENOMINATOR = 1000  # so that the products stay within what Core ML divides exactly


@contextmanager
def sizes_rounded(source: TorchSource, plan: SubnetPlan) -> Iterator[None]:
    token = ROUNDER.set(partial(_rounded, _Reach(source, plan)))
    try:
        yield
    finally:
        ROUNDER.reset(token)


def refuse_inexact_rounding(graph: torch.fx.Graph) -> None:
    """For torch.export, whose sizes are no tensors and so cannot be looked up in a table."""
    for node in graph.nodes:
        if node.target in (math.floor, math.ceil, math.trunc, round):
            size = expression_of(node.meta["val"])
            names = {each: symbol(str(each)) for each in getattr(size, "free_symbols", ())}
            if to_dim(size, names) is None:
                raise UnconvertibleOp(f"{_LACK}{place_of_node(node)}; {_REMEDY}")


class _Reach:
    """The range of the sizes that become floats. It is empty if they are all fixed."""

    def __init__(self, source: TorchSource, plan: SubnetPlan) -> None:
        ranges = Contract(plan.final).ranges
        box = {name: (own.least, own.greatest) for name, own in ranges.items()}
        floated = [dim for path in source.known_paths for dim in path.floated]
        dims = [substitute(dim, plan.sizes) for dim in floated if dim is not None]
        self.ends = [end for dim in dims for end in bounds(dim, box)]
        # A size that has no formula is the result of an earlier rounding, or else of the data.
        self.has_results = None in floated
        if not source.known_paths or (self.has_results and not dims):
            self.ends += [0, math.inf]


def _rounded(reach: _Reach, rounding: str, formula: Formula) -> Any:
    if ratio := ratio_of(formula):
        return in_integers(rounded_ratio(rounding, ratio), TENSORS)
    whole = Formula(rounding, formula)
    if not reach.ends:
        return in_python(whole, example_in)
    sizes = list({id(x): x for x in formula.leaves() if isinstance(x, torch.Tensor)}.values())
    ends = [*reach.ends, *map(example_in, sizes)]
    low, high = int(max(min(ends), -1024)), max(ends)
    count = int(min(high - low + 1, _MOST_SWEPT ** (1 / len(sizes))))
    grid = np.indices([count] * len(sizes)).reshape(len(sizes), -1) + low
    columns = {id(size): row.astype(object) for size, row in zip(sizes, grid, strict=True)}
    due = in_python(whole, lambda size: columns[id(size)]).astype(float)
    is_wrong = ~np.isnan(due)
    if reach.has_results:
        reach.ends += [due[is_wrong].min(), due[is_wrong].max()]
    if guess := ratio_of(formula, lambda c: Fraction(c).limit_denominator(_LONGEST_DENOMINATOR)):
        fraction = rounded_ratio(rounding, guess)
        is_wrong &= in_python(fraction, lambda size: columns[id(size)]) != due
        if not is_wrong.any():
            return in_integers(fraction, TENSORS)
    if len(sizes) == 1 and high < low + count:
        table = torch.from_numpy(np.nan_to_num(due).clip(-(2**31), 2**31 - 1).astype(np.int64))
        return table.index_select(0, (sizes[0] - low).reshape(1))[0]
    first = " and ".join(map(str, grid[:, is_wrong.argmax()]))
    differs = f": in whole numbers it would differ, as for {first}" if guess else ""
    remedy = f"keep that size below {_MOST_SWEPT:,} with a `max`, or " if len(sizes) == 1 else ""
    raise UnconvertibleOp(f"{_LACK} at {place_of(model_frame())}{differs}; {remedy}{_REMEDY}")
