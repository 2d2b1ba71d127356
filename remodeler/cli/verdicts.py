"""Prints what `export` and `verify` found."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import click

from remodeler.model.report import Doubt
from remodeler.model.spelling import printable

_LISTED_SIZES = 8


def comparison_text(sizes: Sequence[Mapping[str, int]], largest_error: float) -> str:
    seen = {name: sorted({each[name] for each in sizes}) for name in sizes[0]}
    told = "; ".join(f"{name} = {_some(values)}" for name, values in seen.items())
    return f"at {told or 'its fixed sizes'} (largest error {largest_error:.2g})"


def _some(values: Sequence[int]) -> str:
    if len(values) <= _LISTED_SIZES:
        return ", ".join(map(str, values))
    return f"{values[0]} to {values[-1]} ({len(values)} sizes)"


def show_remarks(notes: Iterable[str], doubts: Iterable[Doubt]) -> None:
    for note in notes:
        click.echo(f"  note: {printable(note)}")
    for doubt in doubts:
        label = click.style(f"doubt[{printable(doubt.code)}]", fg="yellow", bold=True)
        accepted = " (accepted)" if doubt.accepted else ""
        click.echo(f"  {label}{accepted}: {printable(str(doubt))}")
