"""Exports cases side by side as one small model, and runs that on their hard values."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple, TypeAlias

from remodeler.appliers.examples import Array
from remodeler.backends.audit.case import Case
from remodeler.backends.audit.hard_values import Probe, probes
from remodeler.backends.audit.judge import fault_in
from remodeler.model.errors import cause_of
from remodeler.verification.subjects import Runtime

# Exports these cases, as a model that takes all their operands and gives all their results.
Lower: TypeAlias = Callable[[Sequence[Case]], Runtime]

_log = logging.getLogger(__name__)


class Finding(NamedTuple):
    case: Case
    fault: str | None = None  # of a case that is wrong
    obstacle: str | None = None  # why a case could not be exported by itself


class _Trial(NamedTuple):
    probe: Probe
    due: list[Array]


class _RunFailed(Exception):
    """The runtime raised on values that the oracle takes."""


def findings(cases: Sequence[Case], lower: Lower) -> list[Finding]:
    """One for each case. Where the whole fails, each half is tried, to find the cause."""
    if not cases:
        return []
    try:
        return _run(cases, lower(cases))
    except Exception as error:  # a converter may raise anything
        _log.debug("the audit of %s failed", [each.form for each in cases], exc_info=True)
        if len(cases) > 1:
            half = len(cases) // 2
            return findings(cases[:half], lower) + findings(cases[half:], lower)
        if isinstance(error, _RunFailed):
            return [Finding(cases[0], fault=str(error))]
        return [Finding(cases[0], obstacle=cause_of(error))]


def _run(cases: Sequence[Case], runtime: Runtime) -> list[Finding]:
    faults: dict[Case, str] = {}
    first: Sequence[_Trial] = ()
    for row in zip_longest(*map(_trials, cases)):
        trials = [own or first[i] for i, own in enumerate(row)]
        try:
            results = iter(runtime([a for each in trials for a in each.probe.operands]))
        except Exception as error:
            if not first:
                raise
            raise _RunFailed(f"on {trials[0].probe.label} it fails: {cause_of(error)}") from error
        for case, trial, is_new in zip(cases, trials, row, strict=True):
            got = list(islice(results, len(trial.due)))
            if (
                is_new
                and case not in faults
                and (fault := fault_in(case, trial.probe, got, trial.due))
            ):
                faults[case] = fault
        first = first or trials
    return [Finding(case, faults.get(case)) for case in cases]


def _trials(case: Case) -> Iterator[_Trial]:
    hard = probes(case)
    own = next(hard)
    yield _Trial(own, case.oracle(own.operands))
    for probe in hard:
        try:
            due = case.oracle(probe.operands)
        except Exception:  # the op itself refuses them
            continue
        if all(each.size for each in due):  # an empty result holds no wrong value
            yield _Trial(probe, due)
