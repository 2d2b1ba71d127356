"""`remodeler schema`."""

from __future__ import annotations

from pathlib import Path

import click

from remodeler.checking.editor_schema import json_schema
from remodeler.cli import options
from remodeler.cli.stored import stored_signatures
from remodeler.schema.json_schema import schema_text
from remodeler.validators.validate import require_raw


@click.command()
@click.option(
    "--for", "lock", type=options.FILE, metavar="LOCK", help="With this model's names and shapes."
)
def command(lock: Path | None) -> None:
    """Print the registry's JSON Schema."""
    signatures = require_raw(stored_signatures(lock)) if lock else None
    click.echo(schema_text(json_schema(signatures)), nl=False)
