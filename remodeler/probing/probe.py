"""A whole probe: ties, then each symbol's range, then runs that try to refute all that together."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, combinations, cycle, islice

from remodeler.contracts.contract import sizes_text
from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import Comparison, all_of, holds
from remodeler.dims.search import first_passing
from remodeler.probing.guards import past_guards
from remodeler.probing.joining import join_symbols
from remodeler.probing.runner import OverBudget, Runner
from remodeler.probing.search import Finding, Search

_SHARE_OF_GROWTH = 0.7  # of the time, so that some is left for the refutation
_MOST_PAIRS = 16
_DRAWS = 24
_MOST_CORRECTIONS = 32


def probe(runner: Runner) -> tuple[list[Finding], list[str]]:
    """The findings, which hold together with the runner's ties, and what is left in doubt."""
    join_symbols(runner)
    searches = _searched(runner)
    for _ in range(_MOST_CORRECTIONS):
        findings = [search.finding for search in searches.values()]
        tried_at = (_corners(findings), past_guards(runner, findings), _drawn(runner, findings))
        points = _allowed(runner, chain(*tried_at))
        try:
            point = next((point for point in points if _is_refused(runner, point)), None)
            if point is None:
                tried = list(map(runner.has_tried, _allowed(runner, _drawn(runner, findings))))
                is_tried = 2 * sum(tried) >= len(tried)
                return findings, [] if is_tried else [
                    "the budget ran out before these lines were tried"
                ]
            if relation := _correct(runner, searches, point):
                runner.ties = runner.ties.including(relation)
                searches = _searched(runner)
        except OverBudget:
            break
    findings = [search.finding for search in searches.values()]
    return findings, ["some sizes that these lines allow still fail: no range that holds was found"]


def _searched(runner: Runner) -> dict[str, Search]:
    """The cheap questions first, for every symbol, so that one long search cannot starve them."""
    searches = {name: Search(runner, name) for name in runner.ties.own}
    for question in (Search.find_step, Search.find_ends, Search.follow_hints):
        for search in searches.values():
            with suppress(OverBudget):
                question(search)
    growing = [search.grow() for search in searches.values()]
    with runner.sparing(1 - _SHARE_OF_GROWTH):
        while growing:  # in turns
            growing = [steps for steps in growing if next(steps, False)]
    for search in searches.values():
        search.look_past_the_runs()
    return searches


def _corners(findings: list[Finding]) -> Iterator[Sizes]:
    ranged = [finding for finding in findings if finding.least is not None]
    lows = {finding.name: finding.least or 0 for finding in ranged}
    tops = {finding.name: finding.greatest for finding in ranged if finding.greatest}
    yield lows
    yield from (lows | {name: top} for name, top in tops.items())
    yield from (dict(pair) for pair in islice(combinations(tops.items(), 2), _MOST_PAIRS))
    yield lows | tops
    yield from (lows | {f.name: f.largest_run} for f in ranged if f.largest_run <= 4 * f.anchor)


def _drawn(runner: Runner, findings: list[Finding]) -> Iterator[Sizes]:
    """Sizes from within the ranges, and the same ones each time."""
    ranged = [finding for finding in findings if finding.least is not None]
    draw = random.Random(0)

    def drawn(finding: Finding, is_far: bool) -> int:
        far = is_far and not runner.trials.is_batch(finding.name)
        top = max(4 * finding.anchor, finding.member(16)) if far else finding.member(2)
        return draw.choice(
            range(finding.least or 1, min(top, finding.largest_run) + 1, finding.step)
        )

    for far in islice(cycle(ranged), _DRAWS):  # one at a time, to keep the runs cheap
        yield {finding.name: drawn(finding, finding is far) for finding in ranged}


def _allowed(runner: Runner, points: Iterable[Sizes]) -> Iterator[Sizes]:
    """Those that the printed assertions do not rule out."""
    relations = all_of(runner.ties.relations)
    return (point for point in points if holds(relations, runner.base | point))


def _correct(runner: Runner, searches: Mapping[str, Search], point: Sizes) -> Comparison | None:
    """Moves the symbols to the point one by one, and pulls in the end of the first that fails.

    Where that end has moved just as far as another symbol did, their sum is bounded instead.
    """
    moved: Sizes = {}
    for name, size in sorted(point.items(), key=lambda p: p[1] != searches[p[0]].finding.anchor):
        if _is_refused(runner, moved | {name: size}):
            break
        moved[name] = size
    search, finding = searches[name], searches[name].finding
    steps = first_passing(
        lambda n: not _is_refused(runner, moved | {name: finding.member(n)}),
        finding.steps_to(size),
        0,
    )
    edge, sign = finding.member(steps), 1 if size > finding.anchor else -1
    end = finding.greatest if sign > 0 else finding.least
    for other, there in moved.items():
        distance = there - runner.base[other]
        if end is not None and distance and abs(distance) == sign * (end - edge):
            way = 1 if distance > 0 else -1
            relation = Comparison(sign * (edge - symbol(name)) + way * (there - symbol(other)))
            if relation not in runner.ties.conditions:
                return relation
    beyond = moved | {name: finding.member(steps + sign)}
    cause = runner.objection(beyond) or runner.refusal(beyond)
    if sign > 0:
        finding.greatest, search.is_open = edge, False
        finding.largest_run = min(finding.largest_run, edge)
    else:
        finding.least = edge
    finding.evidence["max" if sign > 0 else "min"] = f"{sizes_text(beyond)} fails: {cause}"
    return None


def _is_refused(runner: Runner, sizes: Sizes) -> bool:
    try:
        return runner.refusal(sizes) is not None
    except OverBudget:
        return runner.objection(sizes) is not None
