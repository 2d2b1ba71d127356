"""Rules for `symbols`: each range by itself, and beside pins, assertions and the model's own."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic, KeyPath, error, warning
from remodeler.model.sizes import SymbolRange
from remodeler.model.spelling import quoted
from remodeler.validators.subject import Subject


def invalid_range(subject: Subject) -> Iterator[Diagnostic]:
    for name, sizes in subject.scope.rules.symbols.items():
        if found := _range_fault(name, sizes, subject.scope.path("symbols", name)):
            yield found


def _range_fault(name: str, sizes: SymbolRange, at: KeyPath) -> Diagnostic | None:
    def fault(key: str, message: str, help: str | None, other: str | None = None) -> Diagnostic:
        clash = (*at, other) if other else None
        return error("invalid-range", (*at, key), message, help, clashes_with=clash)

    ends = [key for key in ("min", "multiple_of", "max") if getattr(sizes, key) is not None]
    if sizes.values is not None and ends:
        message = f"{quoted(name)} has both `values` and `{ends[0]}`"
        return fault("values", message, "give a range or a list of values", ends[0])
    if sizes.multiple_of == 0:
        return fault("multiple_of", "`multiple_of` must be 1 or more", None)
    if sizes.values == ():
        return fault("values", f"`values` leaves {quoted(name)} no size", "list at least one")
    if sizes.is_empty:
        told = ", ".join(f"{key} is {getattr(sizes, key)}" for key in ends)
        help = "min is 1 unless given" if sizes.min is None else None
        return fault("max", f"no size is left for {quoted(name)}: {told}", help, ends[0])
    if sizes.default is not None and not sizes.allows(sizes.default):
        message = f"the default of {quoted(name)} is {sizes.default}, but it must be {sizes}"
        return fault("default", message, None)
    return None


def range_clash(subject: Subject) -> Iterator[Diagnostic]:
    for first, second in subject.limits.clashes:
        message = f"no size is left for {quoted(first.symbol)}: {first}, and {second}"
        path = second.path or first.path or subject.scope.path("renamed_symbols")
        yield error("range-clash", path, message, clashes_with=first.path)


def two_ranges(subject: Subject) -> Iterator[Diagnostic]:
    """Two names of one symbol, each with a range of its own."""
    scope, seen = subject.scope, dict[str, str]()
    clashing = {first.symbol for first, _ in subject.limits.clashes}
    for name, sizes in scope.rules.symbols.items():
        other = seen.setdefault(scope.canonical(name), name)
        if sizes != scope.rules.symbols[other] and scope.canonical(name) not in clashing:
            message = f"{quoted(other)} and {quoted(name)} are one symbol, with two ranges"
            path, first = scope.path("symbols", name), scope.path("symbols", other)
            yield error("range-clash", path, message, "keep one", on_key=True, clashes_with=first)


def size_outside_range(subject: Subject) -> Iterator[Diagnostic]:
    scope, limits = subject.scope, subject.limits
    for name, (fixing, *_) in scope.fixings.items():
        if limit := limits.objection(name, fixing.size):
            verb = "collapsed" if fixing.is_collapse else "pinned"
            message = f"{quoted(fixing.symbol)} is {verb} to {fixing.size}, but {limit}"
            yield error("outside-range", fixing.path, message, clashes_with=limit.path)
    for name, sizes in scope.rules.symbols.items():
        if sizes.default is None or not sizes.allows(sizes.default):
            continue
        limit = limits.objection(scope.canonical(name), sizes.default)
        if limit and (limit.path or ())[1:2] != ("symbols",):
            message = f"the default of {quoted(name)} is {sizes.default}, but {limit}"
            path = scope.path("symbols", name, "default")
            yield error("outside-range", path, message, clashes_with=limit.path)


def beyond_the_model(subject: Subject) -> Iterator[Diagnostic]:
    """A range that promises more than the model's signature, or a bound length's type, can keep."""
    scope = subject.scope
    for name, sizes in scope.rules.symbols.items():
        for limit in subject.limits.statements.get(scope.canonical(name), ()):
            if limit.path is not None and limit.path[1] != "inputs":
                continue
            asked = [
                ("values", size) for size in sizes.values or () if not limit.sizes.allows(size)
            ]
            if sizes.min is not None and sizes.min < limit.sizes.least:
                asked.append(("min", sizes.min))
            if sizes.max is not None and sizes.max > limit.sizes.greatest:
                asked.append(("max", sizes.max))
            for key, size in asked[:1]:
                message = f"{quoted(name)} cannot be {size}, since {limit}"
                path = scope.path("symbols", name, key)
                yield warning("beyond-model", path, message, "the narrower range is what holds")
