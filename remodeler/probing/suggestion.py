"""What a probe found, as registry lines to paste."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from textwrap import shorten

from remodeler.dims import name_of, symbol, symbols_of
from remodeler.dims.expr import terms_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import printable
from remodeler.probing.search import Finding
from remodeler.probing.ties import Ties
from remodeler.schema.writing import flow_text, key_line


def registry_lines(
    plan: SubnetPlan, findings: Sequence[Finding], ties: Ties, notes: Sequence[str]
) -> Iterator[str]:
    yield key_line(plan.raw.name, "")
    yield from (f"  # {printable(note)}" for note in notes)
    if not findings:
        yield "  # it has no dynamic axis"
    if joined := [finding.name for finding in findings if len(ties.equals(finding.name)) > 1]:
        yield "  renamed_symbols:  # these must be equal"
    for name in joined:
        sources = [raw for raw in _raw_symbols(plan, ties.equals(name)) if raw != name]
        yield f"{key_line(name, '    ')} {flow_text(sources)}"
    pins: dict[str, list[str]] = {}
    for finding in (finding for finding in findings if finding.is_frozen):
        raw = _raw_symbols(plan, [finding.name])[0]
        owner = next(t.name for t in plan.raw.inputs if any(raw in symbols_of(d) for d in t.shape))
        lines = pins.setdefault(owner, [])
        lines += _comments(finding, "        ")
        lines.append(f"{key_line(raw, '        ')} {finding.anchor}  # frozen")
    if pins:
        yield "  inputs:"
    for owner, lines in pins.items():
        yield from (key_line(owner, "    "), "      eval_symbols:", *lines)
    if ranged := [finding for finding in findings if not finding.is_frozen]:
        yield "  symbols:"
    for finding in ranged:
        yield from _comments(finding, "    ")
        yield f"{key_line(finding.name, '    ')} {flow_text(_range(finding))}{_caveat(finding)}"
    if assertions := list(_assertions(ranged, ties)):
        yield "  extensions:"
        # A registry's own list replaces the model's.
        lines = [*plan.raw.extensions, *(f"tract_assert {text}" for text in assertions)]
        yield from (f"    - {flow_text(line)}" for line in dict.fromkeys(lines))


def _assertions(findings: Sequence[Finding], ties: Ties) -> Iterator[str]:
    yield from (
        f"{f.name} % {f.step} == {f.anchor % f.step}" for f in findings if f.anchor % f.step
    )
    yield from (f"{name} == {dim}" for name, dim in ties.defined.items() if not name_of(dim))
    for dim, relation in ties.relations:
        terms = [
            scale * prod(map(symbol, factors)) for factors, scale in terms_of(dim) if scale > 0
        ]
        greater = sum(terms)
        yield f"{greater - dim} {'==' if relation == '==' else '<='} {greater}"


def _raw_symbols(plan: SubnetPlan, names: Sequence[str]) -> list[str]:
    return [raw for name in names for raw, dim in plan.sizes.items() if dim == symbol(name)]


def _range(finding: Finding) -> dict[str, int]:
    step = finding.step if finding.step > 1 and not finding.anchor % finding.step else None
    ends = {"min": finding.least, "max": finding.greatest, "multiple_of": step}
    return {key: size for key, size in ends.items() if size is not None}


def _caveat(finding: Finding) -> str:
    if finding.least is None:
        return "  # the budget ran out before its range was found"
    if finding.greatest is None:
        return f"  # no upper limit found; it ran up to {finding.largest_run}"
    return f"  # it ran up to {finding.largest_run}" * (finding.largest_run < finding.greatest)


def _comments(finding: Finding, indent: str) -> list[str]:
    return [
        f"{indent}# {shorten(printable(text), 240, placeholder=' …')}"
        for text in finding.evidence.values()
    ]
