"""Prints what `export` and `verify` found."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import click

from remodeler.cli.verbose import is_verbose
from remodeler.model.layers import Divergence
from remodeler.model.measurement import Measurement
from remodeler.model.report import Doubt
from remodeler.model.spelling import counted, printable

_LISTED_SIZES = 8
_LISTED_MEASURES = 8
_LISTED_LAYERS = 12


def comparison_text(
    sizes: Sequence[Mapping[str, int]], largest_error: float, data_samples: int = 0
) -> str:
    seen = {name: sorted({each[name] for each in sizes}) for name in sizes[0]}
    told = "; ".join(f"{name} = {_some(values)}" for name, values in seen.items())
    data = f", and on {counted(data_samples, 'sample')} of data" if data_samples else ""
    return f"at {told or 'its fixed sizes'} (largest error {largest_error:.2g}){data}"


def measured_text(status: str, found: Measurement) -> str:
    method = f" ({found.quantization})" if found.quantization else ""
    samples = counted(found.samples, "made-up sample" if found.made_up else "sample")
    if found.tuning_samples and not found.made_up:
        samples += " that did not tune it"
    told = f"measured in {found.precision}{method} on {samples}"
    return told if status == "measured" else f"{status}: {told}"


def show_measurement(found: Measurement) -> None:
    """Where there are many measures, those that came nearest to their bars."""
    nearest = sorted(found.measures, key=lambda each: (each.is_default, -each.use))
    lines = [str(each) for each in found.measures if each in nearest[:_LISTED_MEASURES]]
    if more := len(found.measures) - len(lines):
        lines.append(f"and {counted(more, 'more measure')}, each within its bar")
    if found.longest_run > 1:
        lines.append(f"its own states were fed back over up to {found.longest_run} calls")
    if found.size and found.float32_size:
        time = f", and {found.time_ratio:g}x the time" if found.time_ratio else ""
        ratio = found.size / found.float32_size
        lines.append(f"{found.size:,} bytes: {ratio:.2f}x the size of float32{time}")
    for width in dict.fromkeys(found.wider.values()):
        names = [name for name, own in found.wider.items() if own == width]
        lines.append(f"kept in {width} to meet the bars: {_some_layers(names)}")
    for line in lines:
        click.echo(f"  {printable(line)}")


def _some_layers(names: Sequence[str]) -> str:
    more = len(names) - _LISTED_LAYERS
    rest = f", and {more} more in verification.json" if more > 0 else ""
    return ", ".join(names[:_LISTED_LAYERS]) + rest


def _some(values: Sequence[int]) -> str:
    if len(values) <= _LISTED_SIZES:
        return ", ".join(map(str, values))
    return f"{values[0]} to {values[-1]} ({len(values)} sizes)"


def show_layers(divergence: Divergence | None, *, err: bool = False) -> None:
    """With `--verbose`, the error before and after each op of the source."""
    if not (divergence and divergence.layers):
        return
    if not is_verbose():
        click.echo("  `--verbose` shows the error of every layer", err=err)
        return
    rows: list[tuple[str, ...]] = [
        ("", "before", "after", "layer", "op", "line", "in the artifact")
    ]
    for each in divergence.layers:
        first = divergence.layer
        is_first = first and (first.name, first.op, first.where) == (each.name, each.op, each.where)
        errors = ("-" if error is None else f"{error:.1e}" for error in (each.before, each.after))
        words = (each.name, each.op, each.where or "", each.counterpart or "")
        rows.append((">" if is_first else "", *errors, *map(printable, words)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip(), err=err)


def show_remarks(notes: Iterable[str], doubts: Iterable[Doubt]) -> None:
    for note in notes:
        click.echo(f"  note: {printable(note)}")
    for doubt in doubts:
        label = click.style(f"doubt[{printable(doubt.code)}]", fg="yellow", bold=True)
        accepted = " (accepted)" if doubt.accepted else ""
        click.echo(f"  {label}{accepted}: {printable(str(doubt))}")
