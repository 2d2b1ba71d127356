"""Runs the passes, and checks the graph's invariants around each."""

from __future__ import annotations

from collections.abc import Collection
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from remodeler.ir.graph import Graph, InvalidGraph, Model
from remodeler.ir.invariants import check
from remodeler.ir.passes import PASSES
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import listing

# The others leave work for these, so they run again before the end.
_TIDYING = ("constant_folding", "simplification", "common_subexpressions")


class Pass(Protocol):
    """The module of each name in `PASSES`."""

    ACTION: str  # what one change is, in the plural

    def run(self, graph: Graph) -> int:
        """Change the graph in place, and count the changes."""


class PassReport(NamedTuple):
    name: str
    changes: int
    action: str
    nodes_before: int
    nodes_after: int


def optimise(model: Model, skip: Collection[str] = ()) -> list[PassReport]:
    """Change the model in place. There is a report for each run of a pass."""
    if unknown := sorted(set(skip).difference(PASSES)):
        raise RemodelerError(f"there is no pass {listing(unknown)}; there are {listing(PASSES)}")
    _check(model, "lowering")
    order = ("dead_nodes", *PASSES[:-1], *_TIDYING, "dead_nodes")
    return [run_pass(model, name) for name in order if name not in skip]


def run_pass(model: Model, name: str) -> PassReport:
    module = cast("Pass", import_module(f"remodeler.ir.passes.{name}"))
    before = len(model.graph.all_nodes())
    changes = module.run(model.graph)
    _check(model, f"the pass `{name}`")
    return PassReport(name, changes, module.ACTION, before, len(model.graph.all_nodes()))


def _check(model: Model, step: str) -> None:
    try:
        check(model)
    except InvalidGraph as error:
        raise InvalidGraph(f"{step} gave a graph that is not well formed: {error}") from None
