"""Rules for the assertions among `extensions`."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.contracts.contract import sizes_text
from remodeler.dims import DimSyntaxError, symbols_of
from remodeler.dims.assertion import parse_assertion
from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.spelling import printable, quoted
from remodeler.validators.subject import Subject


def malformed(extension: str) -> str | None:
    try:
        parse_assertion(extension)
    except DimSyntaxError as problem:
        return printable(str(problem))
    return None


def malformed_assertion(subject: Subject) -> Iterator[Diagnostic]:
    for i, text in enumerate(subject.scope.rules.extensions or ()):
        if cause := malformed(text):
            path = subject.scope.path("extensions", i)
            help = "the form is `tract_assert [label:] EXPR OP EXPR`"
            yield error("malformed-assertion", path, f"this assertion is malformed: {cause}", help)


def false_assertion(subject: Subject) -> Iterator[Diagnostic]:
    scope, limits = subject.scope, subject.limits
    reported = {limit.source for clash in limits.clashes for limit in clash}
    for text, assertion, path in limits.claims:
        if quoted(text) in reported or limits.can_hold(assertion):
            continue
        names = sorted({scope.canonical(name) for name in symbols_of(assertion.margin)})
        causes = [scope.fixings[name][0].path for name in names if name in scope.fixed]
        causes += [s.path for name in names for s in limits.statements.get(name, ()) if s.path]
        states = [
            f"{n} is {scope.fixed[n] if n in scope.fixed else limits.ranges.get(n, '1 or more')}"
            for n in names
        ]
        message = f"{quoted(text)} cannot hold"
        if states:
            message += f" where {' and '.join(states)}"
        help = None if path else "this assertion is the provider's; `extensions` replaces it"
        cause = causes[0] if causes else None
        yield error(
            "false-assertion", path or cause or scope.path(), message, help, clashes_with=cause
        )


def sizes_break_assertion(subject: Subject) -> Iterator[Diagnostic]:
    """Defaults and `values`, beside an assertion that is no plain bound, such as `T%8 == 0`."""
    scope, limits = subject.scope, subject.limits
    reported = {limit.source for clash in limits.clashes for limit in clash}
    written = {scope.canonical(name): name for name in scope.rules.symbols}
    for text, assertion, path in limits.claims:
        names = sorted(symbols_of(scope.resolved(assertion.margin)))
        ranges = {n: limits.ranges[n] for n in names if n in written and n in limits.ranges}
        if quoted(text) in reported or not limits.can_hold(assertion):
            continue
        defaults = {}
        for name, sizes in ranges.items():
            if sizes.values and not any(
                limits.can_hold(assertion, {name: v}) for v in sizes.values
            ):
                message = f"{quoted(text)} cannot hold where {name} is {sizes}"
                at = scope.path("symbols", written[name], "values")
                yield error("false-assertion", at, message, clashes_with=path)
                break
            default = scope.rules.symbols[written[name]].default
            if default is not None and sizes.allows(default):
                defaults[name] = default
        else:
            if defaults and not limits.can_hold(assertion, defaults):
                message = f"{quoted(text)} does not hold at the default {sizes_text(defaults)}"
                at = scope.path("symbols", written[max(defaults)], "default")
                yield error("false-assertion", at, message, clashes_with=path)
