"""Rules for all assertions together, with the ranges and the enumerated sizes."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.contracts.allowed_sizes import allowed_sizes
from remodeler.dims.conditions import all_of, symbols_in_condition
from remodeler.dims.search import Undecided, first_passing
from remodeler.model.diagnostic import Diagnostic, error, warning
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import listing, quoted
from remodeler.resolve.limits import MOST_PAIRS, Claim, Limits
from remodeler.validators.subject import Subject


def too_many_pairs(subject: Subject) -> Iterator[Diagnostic]:
    if (pairs := subject.limits.pairs) > MOST_PAIRS:
        message = (
            f"the assertions and the listed sizes make {pairs:,} pairs, "
            f"past the limit of {MOST_PAIRS:,}"
        )
        help = "list only sizes that keep the assertions, and remove those assertions"
        yield error("limit-exceeded", subject.scope.path(), message, help, on_key=True)


def no_sizes_left(subject: Subject) -> Iterator[Diagnostic]:
    """Last of the rules, since any other error may be why no size is left."""
    limits, claims = subject.limits, subject.limits.claims
    if not claims or subject.errors or subject.unread:
        return
    rows = limits.remaining_rows()

    def is_impossible(chosen: list[Claim]) -> bool:
        condition = all_of(limits.condition(claim.assertion) for claim in chosen)
        ranges = {name: _range(limits, name) for name in symbols_in_condition(condition)}
        return allowed_sizes(condition, ranges, rows) is None

    def is_shown_impossible(chosen: list[Claim]) -> bool:
        try:
            return is_impossible(chosen)
        except Undecided:
            return False

    try:
        if not is_impossible(claims):
            return
    except Undecided:
        message = "no sizes were found that keep all assertions, though some may exist"
        help = "give each symbol a `default` that keeps them: an export needs such sizes"
        path = next((claim.path for claim in claims if claim.path), subject.scope.path())
        yield warning("undecided-assertions", path, message, help)
        return
    # The shortest stretch of the list that has the contradiction in it.
    end = first_passing(lambda n: is_shown_impossible(claims[:n]), 0, len(claims))
    start = first_passing(lambda n: is_shown_impossible(claims[n:end]), end, 0)
    first, last = claims[start], claims[end - 1]
    names = sorted(symbols_in_condition(limits.condition(last.assertion)))
    states = " and ".join(f"{name} is {_range(limits, name)}" for name in names)
    others = [claim.text for claim in claims[start : end - 1]]
    message = f"{quoted(last.text)} cannot hold"
    if others:
        message += f" together with {listing(others)}"
    if rows:
        message += " in any of the enumerated sizes"
    elif states:
        message += f" where {states}"
    stated = [s.path for name in names for s in limits.statements.get(name, ()) if s.path]
    cause = first.path if others else next(iter(stated), None)
    path = last.path or cause or subject.scope.path()
    yield error("false-assertion", path, message, clashes_with=cause)


def _range(limits: Limits, name: str) -> SymbolRange:
    return limits.ranges.get(name) or SymbolRange()
