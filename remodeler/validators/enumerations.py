"""Rules for `enumerated_sizes`."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.spelling import listing, quoted
from remodeler.validators.subject import Subject


def uneven_rows(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    rows = [subject.limits.canonical_row(row) for row in scope.rules.enumerated_sizes]
    seen = set()
    for i, row in enumerate(rows):
        path = scope.path("enumerated_sizes", i)
        misspelt = scope.signature and not all(map(subject.knows, (*row, *rows[0])))
        if not row:
            yield error("invalid-enumeration", path, "this combination names no symbol")
        elif rows[0] and row.keys() != rows[0].keys() and not misspelt:
            message = f"this combination names {listing(row)}, but the first {listing(rows[0])}"
            yield error("invalid-enumeration", path, message, "all must name the same symbols")
        elif frozenset(row.items()) in seen:
            yield error("duplicate-entry", path, "this combination is listed twice", "remove one")
        seen.add(frozenset(row.items()))


def row_outside_range(subject: Subject) -> Iterator[Diagnostic]:
    scope, limits = subject.scope, subject.limits
    model_rows = scope.signature.enumerated_sizes if scope.signature else ()
    offered = [limits.canonical_row(row) for row in model_rows]
    for i, row in enumerate(scope.rules.enumerated_sizes):
        at, sizes = scope.path("enumerated_sizes", i), limits.canonical_row(row)
        for name, size in row.items():
            if size != (other := sizes[scope.canonical(name)]):
                message = f"{quoted(scope.canonical(name))} is both {size} and {other} here"
                yield error(
                    "size-clash", (*at, name), message, "a symbol is one size in its subnet"
                )
            elif limit := limits.objection(scope.canonical(name), size):
                message = f"{quoted(name)} is {size} here, but {limit}"
                yield error("outside-range", (*at, name), message, clashes_with=limit.path)
        if offered and not any(each.items() <= sizes.items() for each in offered):
            yield error("outside-range", at, "this is none of the model's own enumerated sizes")


def row_breaks_assertion(subject: Subject) -> Iterator[Diagnostic]:
    scope, limits = subject.scope, subject.limits
    claims = [claim for claim in limits.claims if limits.can_hold(claim.assertion)]
    for i, row in enumerate(map(limits.canonical_row, scope.rules.enumerated_sizes)):
        if any(limits.objection(*entry) for entry in row.items()):
            continue
        if broken := next((c for c in claims if not limits.can_hold(c.assertion, row)), None):
            message = f"combination {i + 1} of `enumerated_sizes` breaks {quoted(broken.text)}"
            path = scope.path("enumerated_sizes", i)
            yield error("false-assertion", path, message, clashes_with=broken.path)


def no_row_left(subject: Subject) -> Iterator[Diagnostic]:
    scope, limits = subject.scope, subject.limits
    own = scope.path("enumerated_sizes") if scope.rules.enumerated_sizes else None
    rows = [limits.canonical_row(row) for row in limits.rows]
    fixed = [name for name in rows[0] if name in scope.fixed] if rows else []
    for name in fixed:
        rows = [row for row in rows if row.get(name, scope.fixed[name]) == scope.fixed[name]]
        if not rows:
            message = f"{quoted(name)} is fixed to {scope.fixed[name]}, which no combination allows"
            yield error("outside-range", scope.fixings[name][0].path, message, clashes_with=own)
            return
    if rows and not own and not limits.remaining_rows():
        message = "the ranges allow none of the model's own enumerated sizes"
        yield error("range-clash", scope.path("symbols"), message)


def two_defaults(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    rows = subject.limits.remaining_rows() if scope.rules.enumerated_sizes else []
    if not rows:
        return
    for name, sizes in scope.rules.symbols.items():
        first = rows[0].get(scope.canonical(name))
        if None not in (first, sizes.default) and first != sizes.default:
            message = (
                f"the default of {quoted(name)} is {sizes.default} in `symbols`, "
                f"and {first} in the first of `enumerated_sizes`"
            )
            path, other = scope.path("symbols", name, "default"), scope.path("enumerated_sizes", 0)
            yield error("size-clash", path, message, clashes_with=other)
