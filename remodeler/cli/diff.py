"""`remodeler diff`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import click

from remodeler.backends.reader import format_of
from remodeler.checking.check import has_lock
from remodeler.checking.files import is_registry
from remodeler.checking.review import Pair, boundary_of, pairs_against
from remodeler.cli import options
from remodeler.cli.stored import hold_still, stored_signatures
from remodeler.contracts.changes import Change, changes_between
from remodeler.model import markdown
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import counted, printable
from remodeler.pipeline.folder.records import CONTRACT
from remodeler.schema.signature_file import signatures_text

Found = Sequence[tuple[Pair, Change]]


@click.command()
@click.argument("paths", metavar="OLD NEW | --against REF [FILE]...", nargs=-1, type=options.FILE)
@click.option("--against", metavar="REF", help="Compare the work tree with this git commit.")
@click.option(
    "--format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    help="How to print the result.",
)
def command(paths: tuple[Path, ...], against: str | None, format: str) -> None:
    """Compare two boundaries; exit 1 if a caller would break.

    OLD and NEW are contracts, locks, exported artifacts or folders, or registries with their locks.
    With --against, a FILE is a registry, a lock or a folder, and the current folder with none.
    """
    if against is not None:
        pairs = pairs_against(against, paths or [Path()])
    elif len(paths) == 2:
        hold_still(*paths)
        pairs = [_two_files(*paths)]
    else:
        raise click.UsageError("name two files, OLD and NEW, or a git commit with --against")
    found = [(pair, change) for pair in pairs for change in changes_between(pair.old, pair.new)]
    notes = [(pair.registry or "", pair.note) for pair in pairs if pair.note]
    if not pairs:
        notes = [(str(path), "no registry lies below it") for path in paths or [Path()]]
    breaking = sum(change.breaking for _, change in found)
    summary = f"{counted(len(found), 'change')}, {breaking} breaking" if found else "no changes"
    if format == "markdown":
        told = [f"Note on {markdown.code(name)}: {markdown.code(note)}" for name, note in notes]
        click.echo("\n\n".join([f"**Boundary: {summary}**", *filter(None, [_table(found)]), *told]))
    else:
        click.echo(_as_json(found) if format == "json" else _as_text(found) + summary)
        for name, note in notes:
            click.echo(printable(f"note: {name}: {note}"), err=format == "json")
    click.get_current_context().exit(int(breaking > 0))


def _two_files(old: Path, new: Path) -> Pair:
    """An artifact is one subnet, so the others of a contract are not held against it."""
    sides = [_signatures(old), _signatures(new)]
    for own, path in enumerate((old, new)):
        if format_of(path.name):
            others = sides[1 - own]
            sides[1 - own] = [each for each in others if each.name == sides[own][0].name] or others
    return Pair(None, sides[0], sides[1])


def _signatures(path: Path) -> list[SubnetSignature]:
    if path.is_dir() and not format_of(path.name):
        return stored_signatures(path / CONTRACT)
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    if is_yaml or (is_registry(path) and has_lock(path)):
        return boundary_of(path)
    return stored_signatures(path)


def _as_text(found: Found) -> str:
    lines = []
    for pair, change in found:
        kind, colour = ("breaking", "red") if change.breaking else ("compatible", "green")
        label = click.style(f"{kind}[{change.code}]", fg=colour, bold=True)
        where = printable(": ".join(filter(None, [pair.registry, change.subnet])))
        lines.append(f"{label}: {where}: {change.message}\n")
    return "".join(lines)


def _as_json(found: Found) -> str:
    listed = [
        ({"registry": pair.registry} if pair.registry else {}) | change.model_dump()
        for pair, change in found
    ]
    breaking = any(change.breaking for _, change in found)
    return json.dumps({"breaking": breaking, "changes": listed}, indent=2)


def _table(found: Found) -> str | None:
    if not found:
        return None
    pairs = {id(pair): pair for pair, _ in found}.values()
    # A backtick in a name leaves no way to tell where that name ends.
    has_backtick = any("`" in signatures_text(side) for p in pairs for side in (p.old, p.new))
    spelt = markdown.code if has_backtick else markdown.sentence
    rows = (
        [
            "**breaking**" if change.breaking else "compatible",
            *map(markdown.code, filter(None, [pair.registry, change.subnet])),
            spelt(change.message),
        ]
        for pair, change in sorted(found, key=lambda each: not each[1].breaking)
    )
    files = ["registry"] if found[0][0].registry else []
    return markdown.table(["for callers", *files, "subnet", "change"], rows)
