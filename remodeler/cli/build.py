"""`remodeler build`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from remodeler.cli import options
from remodeler.cli.failures import report_failure
from remodeler.cli.progress import progress
from remodeler.cli.verdicts import show_measurement, show_remarks
from remodeler.model import markdown
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import printable
from remodeler.pipeline.build.run import Built, building

_HEADER = ("registry", "target", "status", "verdict", "size", "time", "why")
_VERDICTS = (
    "skipped",
    "partial",
    "measured",
    "verified",
)  # a target has the first that an artifact has


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=options.FILE)
@click.option(
    "--target", "targets", metavar="NAME", multiple=True, help="Only this target. May be repeated."
)
@click.option("--force", is_flag=True, help="Build what has not changed too, and reuse nothing.")
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit 1 where a target is missing or stale."
)
@click.option(
    "--format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    help="How to print the result.",
)
def command(
    paths: tuple[Path, ...], targets: tuple[str, ...], force: bool, check: bool, format: str
) -> None:
    """Make the targets in each registry's `$build`, and skip those that have not changed.

    A folder stands for the registries below it. With no PATH, the current folder is searched.
    """
    results, status, told = list[Built](), 0, set[str]()
    with progress():
        for result in building(paths, targets, force=force, check=check):
            results.append(result)
            _show_remarks(result)
            status = max(status, int(result.status in ("stale", "missing")))
            # A model that cannot be loaded fails each of its targets alike.
            if result.error and repr(result.error) not in told:
                told.add(repr(result.error))
                click.echo(printable(f"{result.registry}: {result.target} failed"), err=True)
                status = max(status, report_failure(result.error))
    if format == "json":
        click.echo(json.dumps({"targets": list(map(_as_json, results))}, indent=2))
    elif format == "markdown":
        rows = ([markdown.code(cell) if cell else "" for cell in _row(each)] for each in results)
        click.echo(markdown.table(_HEADER, rows))
    else:
        click.echo(_as_text([_HEADER, *map(_row, results)]))
    click.get_current_context().exit(status)


def _show_remarks(result: Built) -> None:
    for each in result.exported:
        verification = each.verification
        notes = (*each.notes, *(verification.notes if verification else ()))
        click.echo(printable(f"wrote {each.path}"))
        show_remarks(notes, verification.doubts if verification else ())
        if verification and verification.measurement:
            show_measurement(verification.measurement)


def _verdict(result: Built) -> str | None:
    return min((each.status for each in result.records), key=_VERDICTS.index, default=None)


def _error_text(result: Built) -> str | None:
    if (error := result.error) is None:
        return None
    return str(error) if isinstance(error, RemodelerError) else cause_of(error)


def _row(result: Built) -> list[str]:
    verdict = _verdict(result) or ""
    why = (_error_text(result) or "; ".join(result.reasons)).partition("\n")[0]
    cells = [
        *(str(result.registry), result.target, result.status),
        "not verified" if verdict == "skipped" else verdict,
        "" if result.size is None else _size_text(result.size),
        f"{result.seconds:.1f} s",
        why if len(why) <= 120 or not result.error else f"{why[:119]}…",
    ]
    return list(map(printable, cells))


def _size_text(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.2f} GB"


def _as_text(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _as_json(result: Built) -> dict[str, Any]:
    return {
        "registry": str(result.registry),
        "target": result.target,
        "status": result.status,
        "verdict": _verdict(result),
        "output": result.output and str(result.output),
        "artifacts": list(dict.fromkeys(each.file for each in result.records)),
        "size": result.size,
        "seconds": round(result.seconds, 2),
        "reasons": list(result.reasons),
        "error": _error_text(result),
    }
