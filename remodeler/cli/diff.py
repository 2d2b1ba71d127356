"""`remodeler diff`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from remodeler.cli import options
from remodeler.cli.stored import stored_signatures
from remodeler.contracts.changes import changes_between
from remodeler.model.spelling import counted, printable


@click.command()
@click.argument("old", type=options.FILE)
@click.argument("new", type=options.FILE)
@options.text_or_json
def command(old: Path, new: Path, format: str) -> None:
    """Compare two contracts, locks or .rir files; exit 1 if a caller would break."""
    changes = changes_between(stored_signatures(old), stored_signatures(new))
    breaking = sum(change.breaking for change in changes)
    if format == "json":
        listed = [change.model_dump() for change in changes]
        click.echo(json.dumps({"breaking": bool(breaking), "changes": listed}, indent=2))
    else:
        for change in changes:
            kind, colour = ("breaking", "red") if change.breaking else ("compatible", "green")
            label = click.style(f"{kind}[{change.code}]", fg=colour, bold=True)
            click.echo(f"{label}: {printable(change.subnet)}: {change.message}")
        click.echo(
            f"{counted(len(changes), 'change')}, {breaking} breaking" if changes else "no changes"
        )
    click.get_current_context().exit(int(breaking > 0))
