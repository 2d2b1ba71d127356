"""Ties between symbols that only runs show: a symbol that cannot move alone may with others."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, islice

from remodeler.dims import Dim, symbol
from remodeler.dims.conditions import Comparison
from remodeler.probing.runner import OverBudget, Runner
from remodeler.probing.ties import Ties

_MOST_GUESSES = 16  # for each symbol


def join_symbols(runner: Runner) -> None:
    """Adds what it finds to the runner's ties."""
    stuck = [name for name in runner.ties.own if not _moves(runner, runner.ties, name)]
    for name in stuck:
        if name in runner.ties.own:
            _join_equals(runner, name, [n for n in stuck if n != name and n in runner.ties.own])
    for name in reversed(stuck):
        if name in runner.ties.own and not _moves(runner, runner.ties, name):
            others = [n for n in stuck if n != name and n in runner.ties.own]
            for formula, parts in islice(_formulas(runner, name, others), _MOST_GUESSES):
                ties = runner.ties.including(Comparison(symbol(name) - formula, "=="))
                if all(_moves(runner, ties, part) for part in parts):
                    runner.ties = ties
                    break


def _moves(runner: Runner, ties: Ties, name: str) -> bool:
    """1 proves nothing: it broadcasts."""
    size = runner.base[name]
    for other in (2 * size, size + 1, size - 1, size // 2):
        with suppress(OverBudget):
            if other > 1 and runner.refusal(ties.completed({name: other})) is None:
                return True
    return False


def _join_equals(runner: Runner, name: str, others: list[str]) -> None:
    def tied(group: list[str]) -> Ties:
        return runner.ties.including(*(Comparison(symbol(name) - symbol(n), "==") for n in group))

    def moves(group: list[str]) -> bool:
        return bool(group) and _moves(runner, tied(group), name)

    alike = [other for other in others if runner.base[other] == runner.base[name]]
    group = next(filter(moves, (alike, *([other] for other in alike))), [])
    for other in group:
        if moves(fewer := [n for n in group if n != other]):
            group = fewer
    runner.ties = tied(group)


def _formulas(runner: Runner, name: str, others: list[str]) -> Iterator[tuple[Dim, list[str]]]:
    """Those that give the symbol's size at the base: a sum, a multiple, or an offset."""
    base, size = runner.base, runner.base[name]
    for a, b in combinations(others, 2):
        if base[a] + base[b] == size:
            yield symbol(a) + symbol(b), [a, b]
    for other in (other for other in others if 0 < base[other] < size):
        if size % base[other] == 0:
            yield size // base[other] * symbol(other), [other]
        yield symbol(other) + (size - base[other]), [other]
