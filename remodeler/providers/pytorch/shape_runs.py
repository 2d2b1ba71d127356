"""Runs a module for the shapes of its outputs alone, without values where it allows that."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from math import prod

from remodeler.appliers.examples import Array, Examples
from remodeler.dims import Sizes, symbol
from remodeler.model.budget import Budget
from remodeler.model.errors import CannotCompare, cause_of
from remodeler.providers.assumptions import Path
from remodeler.providers.observed import Run
from remodeler.providers.pytorch.runnable import Runnable
from remodeler.search.costs import Cost, Work, cost_of_work
from remodeler.search.runs import NEEDED, Runs


class ShapeRuns(Runs):
    """`path` is a whole trace, if there is one. It speaks for the sizes that take it."""

    _is_timed = False  # so that every machine writes the same lock

    def __init__(self, source: Runnable, examples: Examples, found: list[Run]) -> None:
        super().__init__(examples.signature, Budget())
        self._source, self._examples, self.found = source, examples, found
        self.path: Path | None = None

    def run_on(self, sizes: Sizes, choices: Iterable[list[Array]]) -> str | None:
        cause = None
        for arrays in choices:
            try:
                self.found.append(
                    Run(sizes, [tuple(t.shape) for _, t in self._source.results(arrays)])
                )
            except CannotCompare:
                raise
            except Exception as error:
                cause = cause_of(error)
            else:
                return None
        return cause

    def can_afford(self, sizes: Sizes, share: float = NEEDED) -> bool:
        is_traced = self.path is not None and self.path.serves(sizes)
        return is_traced or super().can_afford(sizes, share) or self._runs_on_meta

    def _refusal(self, sizes: Sizes) -> str | None:
        is_large, is_too_large = (
            self.cost(sizes) > self.cost(self.base),
            not super().can_afford(sizes),
        )
        if is_large and self.path is not None and self.path.serves(sizes):
            return None
        if is_too_large or (is_large and self.path is not None):
            try:
                shapes = self._source.shapes_on_meta(self._examples.shapes(sizes))
            except Exception as error:
                if is_too_large and self._runs_on_meta:
                    return cause_of(error)
            else:
                self.found.append(Run(sizes, shapes))
                return None
        return self.run_on(sizes, self._examples.candidates(sizes))

    @cached_property
    def _runs_on_meta(self) -> bool:
        with suppress(Exception):
            return bool(self._source.shapes_on_meta(self._examples.shapes(self._examples.sizes)))
        return False

    def _estimate(self, sizes: Sizes) -> Cost:
        """Of any module: some layers over each input, and attention over each long axis."""
        inputs = self._examples.signature.inputs
        work = [Work(prod(dim or 0 for dim in tensor.shape), 1000, 16) for tensor in inputs]
        work += [Work(symbol(name) * symbol(name), 64, 16) for name in sizes]
        return cost_of_work(work, inputs, sizes)
