"""Writes the contract as `extension` statements, as far as tract can read them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from remodeler.backends.nnef.sizes import factors_of, polynomial
from remodeler.contracts.contract import Contract
from remodeler.dims import Dim, name_of, symbol, symbols_of
from remodeler.dims.assertion import parse_assertion, respell
from remodeler.dims.expr import Call, from_terms, terms_of
from remodeler.ir.ops import Require
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing, quoted
from remodeler.targets.rules.nnef import extension_fault


class Header(NamedTuple):
    extensions: list[str]
    notes: list[str]


def header(signature: SubnetSignature, requirements: Iterable[Require]) -> Header:
    contract = Contract(signature)
    extensions = [f"tract_assert {text}" for text in _range_assertions(contract)]
    extensions += [f"tract_assert {text}" for text in map(as_bound, requirements) if text]
    notes = []
    for text in signature.extensions:
        if fault := extension_fault(text):
            raise RemodelerError(fault)
        extensions += (taken := _for_tract(text.strip()))
        if not taken:
            notes.append(
                f"{quoted(text)} is only in the contract: tract reasons wrongly, or not at all, "
                "about `%`, `min`, `max`, and products or quotients of symbols"
            )
    sparse = [n for n, s in contract.ranges.items() if len(s.values or ()) > 1 or s.step > 1]
    if sparse:
        notes.append(
            f"tract cannot be given a list or a step of sizes, so it has only the bounds of "
            f"{listing(sparse)}"
        )
    return Header(extensions, notes)


def as_bound(requirement: Require) -> str | None:
    """The assertion for a least or greatest size of one of the contract's symbols."""
    left, right = requirement.left, requirement.right
    if requirement.relation == "reach":
        for size, sign, limit in ((left, ">=", right), (right, "<=", left)):
            if (name_of(size) or "").isupper() and isinstance(limit, int):
                return f"{size} {sign} {limit}"
    return None


def _range_assertions(contract: Contract) -> Iterator[str]:
    for name, sizes in contract.ranges.items():
        yield f"{name} >= {sizes.least}"
        if sizes.greatest != inf:
            yield f"{name} <= {sizes.greatest}"


def _for_tract(extension: str) -> list[str]:
    assertion = parse_assertion(extension)
    if assertion is None:
        return [extension]
    if not _is_linear(assertion.margin):
        return []
    if not re.search(r"[/%(]|[-+*<>=:]\s*[-+]|^tract_assert\s*\+", extension):
        return [respell(extension, str)]
    # tract has no `%`, binds `/` tighter than `*`, and recurses for ever on some equalities.
    head = f"tract_assert {assertion.label}:" if assertion.label else "tract_assert"
    gains = [from_terms(term for term in terms_of(m) if term[1] > 0) for m in assertion.margins]
    return [
        f"{head} {_text(gain)} >= {_text(gain - margin)}"
        for gain, margin in zip(gains, assertion.margins, strict=True)
    ]


def _is_linear(dim: Dim) -> bool:
    """But for divisions by a number, of what cannot be negative.

    A symbol beside its own quotient, as `T % 4` is, keeps tract from ever loading a stride.
    """
    calls = [factor for factor in factors_of(dim) if isinstance(factor, Call)]
    if sum(len(symbols_of(symbol(factor))) for factor in factors_of(dim)) > len(symbols_of(dim)):
        return False
    return all(len(monomial) <= 1 for monomial, _ in terms_of(dim)) and all(
        call.constant_divisor
        and _is_linear(call.args[0])
        and all(scale > 0 for _, scale in terms_of(call.args[0]))
        for call in calls
    )


def _text(dim: Dim) -> str:
    def spelling(factor: str) -> str:
        if not isinstance(factor, Call):
            return factor
        dividend, divisor = factor.args
        return f"({name_of(dividend) or f'({_text(dividend)})'} / {divisor})"

    return "".join(map(str, polynomial(dim, spelling)))
