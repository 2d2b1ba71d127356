"""Checks a variant's pins, and merges the findings of a subnet's variants."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.spelling import listing, quoted
from remodeler.validators.subject import Subject


def pin_outside_subnet(subject: Subject) -> Iterator[Diagnostic]:
    """A variant's own `symbols` do not let a pin out of the range that its subnet states."""
    scope = subject.scope
    if not scope.variant.key:
        return
    for name, sizes in scope.shared.symbols.items():
        for fixing in scope.fixings.get(scope.canonical(name), ())[:1]:
            is_told = subject.limits.objection(scope.canonical(name), fixing.size)
            if not (sizes.is_empty or sizes.allows(fixing.size) or is_told):
                message = f"{quoted(name)} is {fixing.size}, but the subnet makes it {sizes}"
                yield error("outside-range", fixing.path, message, "widen the subnet's range")


def told_once(by_variant: Mapping[str, Sequence[Diagnostic]]) -> Iterator[Diagnostic]:
    """What all variants find is the shared block's fault. Any other names its variants."""
    alike: dict[object, dict[str, list[Diagnostic]]] = {}
    for variant, findings in by_variant.items():
        for found in findings:
            # One fault comes to other sizes under each variant's pins.
            fault = found.code, found.path, found.clashes_with, re.sub("[0-9]+", "", found.message)
            alike.setdefault(fault, {}).setdefault(variant, []).append(found)
    for finders in alike.values():
        first = next(iter(finders.values()))
        same = [variant for variant, findings in finders.items() if findings == first]
        for found in first:
            is_own = found.path[1:2] == ("variants",)
            if len(same) == len(by_variant) and not is_own:
                yield found
                continue
            # A word of the shared block may be right for the other variants.
            fix = found.fix if is_own or len(finders) == len(by_variant) else None
            message = f"in {listing(same)}, {found.message}"
            yield found.model_copy(update={"message": message, "fix": fix})
