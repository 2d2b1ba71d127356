"""Sizes that the findings allow, and at which the model takes another path than a traced one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from remodeler.appliers.arrays import raw_sizes
from remodeler.dims import Sizes, symbol
from remodeler.dims.conditions import Comparison, Condition, all_of, holds, negated, rewritten
from remodeler.dims.search import Undecided, find_sizes
from remodeler.model.sizes import SymbolRange
from remodeler.probing.runner import Runner
from remodeler.probing.search import Finding
from remodeler.providers.assumptions import Untraceable

_MOST_TRACES = 4  # beyond those that discovery made


def past_guards(runner: Runner, findings: Sequence[Finding]) -> Iterator[Sizes]:
    """One for each guard that can be broken. Nothing else finds a check like `T == 777`."""
    if any(finding.least is None and not finding.is_frozen for finding in findings):
        return
    ranges = {finding.name: _range(finding) for finding in findings}
    steps = (Comparison((symbol(f.name) - f.anchor) % f.step, "==") for f in findings)
    allowed = rewritten(all_of([*runner.ties.relations, *steps]), {})
    paths, traces, seen = list(runner.source.known_paths), 0, set[Condition]()
    for path in paths:
        for guard in path.guards:
            broken = negated(
                rewritten(rewritten(guard.condition, runner.plan.sizes), runner.ties.defined)
            )
            if broken in seen or runner.seconds_left <= 0:
                continue
            seen.add(broken)
            with suppress(Undecided, Untraceable):
                if point := find_sizes(all_of([allowed, broken]), ranges, runner.base):
                    yield point
                    sizes = raw_sizes(runner.plan, runner.ties.completed(point))
                    is_new = not any(
                        all(holds(g.condition, sizes) for g in p.guards) for p in paths
                    )
                    if is_new and (traces := traces + 1) <= _MOST_TRACES:
                        paths.append(runner.source.path_at(sizes, {}))


def _range(finding: Finding) -> SymbolRange:
    if finding.is_frozen:
        return SymbolRange(values=(finding.anchor,))
    return SymbolRange(min=finding.least, max=finding.greatest)
