"""What a probe found, as registry lines to paste."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from textwrap import shorten

from remodeler.dims import symbol, symbols_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import printable
from remodeler.probing.search import Finding
from remodeler.schema.writing import flow_text, key_line


def registry_lines(
    plan: SubnetPlan, findings: Sequence[Finding], notes: Sequence[str]
) -> Iterator[str]:
    yield key_line(plan.raw.name, "")
    yield from (f"  # {printable(note)}" for note in notes)
    if not findings:
        yield "  # it has no dynamic axis"
    if joined := [finding for finding in findings if len(finding.symbols) > 1]:
        yield "  renamed_symbols:  # these must be equal"
    for finding in joined:
        sources = [raw for raw in _raw_symbols(plan, finding) if raw != finding.symbols[0]]
        yield f"{key_line(finding.symbols[0], '    ')} {flow_text(sources)}"
    pins: dict[str, list[str]] = {}
    for finding in (finding for finding in findings if finding.frozen_at is not None):
        raw = _raw_symbols(plan, finding)[0]
        owner = next(t.name for t in plan.raw.inputs if any(raw in symbols_of(d) for d in t.shape))
        lines = pins.setdefault(owner, [])
        lines += _comments(finding, "        ")
        lines.append(f"{key_line(raw, '        ')} {finding.frozen_at}  # frozen")
    if pins:
        yield "  inputs:"
    for owner, lines in pins.items():
        yield from (key_line(owner, "    "), "      eval_symbols:", *lines)
    if ranged := [finding for finding in findings if finding.frozen_at is None]:
        yield "  symbols:"
    for finding in ranged:
        yield from _comments(finding, "    ")
        sizes = flow_text(_range(finding))
        yield f"{key_line(finding.symbols[0], '    ')} {sizes}{_caveat(finding)}"
    if uneven := [finding for finding in ranged if finding.remainder]:
        yield "  extensions:"
    for finding in uneven:
        yield f"    - tract_assert {finding.symbols[0]} % {finding.step} == {finding.remainder}"


def _raw_symbols(plan: SubnetPlan, finding: Finding) -> list[str]:
    return [
        raw for name in finding.symbols for raw, dim in plan.sizes.items() if dim == symbol(name)
    ]


def _range(finding: Finding) -> dict[str, int]:
    step = finding.step if finding.step > 1 and not finding.remainder else None
    ends = {"min": finding.least, "max": finding.greatest, "multiple_of": step}
    return {key: size for key, size in ends.items() if size is not None}


def _caveat(finding: Finding) -> str:
    if finding.least is None:
        return "  # the budget ran out before its range was found"
    if finding.greatest is None:
        return f"  # no upper limit found; it ran up to {finding.largest_run}"
    return ""


def _comments(finding: Finding, indent: str) -> list[str]:
    return [
        f"{indent}# {shorten(printable(text), 240, placeholder=' …')}" for text in finding.evidence
    ]
