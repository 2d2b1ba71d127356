"""`check --fix` replaces the words that can only have meant one thing, and no other byte."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from remodeler.checking.check import Checker
from remodeler.model.spelling import quoted
from remodeler.schema.document import read_document
from remodeler.schema.source import Source
from remodeler.schema.tree import Fault

_ROUNDS = 8  # a subnet's name hides its inputs' faults, and those hide their symbols'
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./-]*")

Edit = tuple[int, int, str]


def fixed(source: Source, checker: Checker) -> tuple[Source, list[tuple[str, str]]]:
    """The repaired text, and each word that was replaced with what replaced it."""
    done: list[tuple[str, str]] = []
    for _ in range(_ROUNDS):
        text = source.text or ""
        faults = _faults(source, checker)
        edits = sorted({edit for fault in faults for edit in _edit(text, fault)})
        repaired = replace(source, text=_applied(text, edits))
        # A fix that makes a word stand twice was not the obvious one after all.
        new = [
            f.at for f in _faults(repaired, checker) if f.diagnostic.code.startswith("duplicate")
        ]
        twice = {node for node in new if isinstance(node, str)}
        edits = [edit for edit in edits if not twice & {edit[2], edit[2].lower(), edit[2].upper()}]
        if not edits:
            break
        done += [(text[start:end], word) for start, end, word in edits]
        source = replace(source, text=_applied(text, edits))
    return source, done


def _faults(source: Source, checker: Checker) -> list[Fault]:
    return replace(checker, try_on_model=None).examine(read_document(source)).faults


def _edit(text: str, fault: Fault) -> Iterator[Edit]:
    # What an alias repeats may be right in one of its places.
    if fault.diagnostic.fix is None or (fault.at.shared and fault.diagnostic.code != "unknown-key"):
        return
    if _NEEDS_NO_QUOTES.fullmatch(fault.diagnostic.fix[1]):
        yield from _replacement(text, fault, *fault.diagnostic.fix)


def suggested_edit(text: str, fault: Fault) -> Iterator[Edit]:
    """What `--fix` would do, or what a "did you mean" asks, for a user to choose."""
    found = fault.diagnostic
    is_asked = found.guess and f"did you mean {quoted(found.guess[1])}" in (found.help or "")
    words = found.fix or (found.guess if is_asked else None)
    if words is None:
        return
    wrong, right = words
    edits = list(_replacement(text, fault, wrong, right))
    if edits and _NEEDS_NO_QUOTES.fullmatch(right):
        yield from edits
    elif isinstance(fault.at, str) and wrong in fault.at:
        # The whole value, in quotes that YAML and JSON read alike.
        value = json.dumps(fault.at.replace(wrong, right, 1), ensure_ascii=False)
        yield fault.at.start, fault.at.end, value


def _replacement(text: str, fault: Fault, wrong: str, right: str) -> Iterator[Edit]:
    is_symbol = fault.diagnostic.code in ("unknown-symbol", "stale-shape")  # these are uppercased
    word = re.compile(rf"(?<!\w){re.escape(wrong)}(?!\w)", re.IGNORECASE if is_symbol else 0)
    places = list(word.finditer(text, fault.at.start, fault.at.end))
    if len(places) == 1:
        yield *places[0].span(), right.lower() if is_symbol and places[0][0].islower() else right


def _applied(text: str, edits: list[Edit]) -> str:
    pieces, at = [], 0
    for start, end, word in edits:
        if start >= at:
            pieces += [text[at:start], word]
            at = end
    return "".join(pieces) + text[at:]
