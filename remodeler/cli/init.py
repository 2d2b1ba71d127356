"""`remodeler init`."""

from __future__ import annotations

from pathlib import Path

import click

from remodeler.checking import locks as locking
from remodeler.checking.files import DEFAULT_REGISTRY
from remodeler.checking.plans import PendingPlan
from remodeler.cli import options
from remodeler.cli.progress import progress
from remodeler.model.errors import RemodelerError
from remodeler.providers.loader import open_model
from remodeler.providers.options import ModelOptions
from remodeler.schema.atomic import write_text


@click.command(cls=options.ModelCommand)
@click.argument("model")
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    metavar="FILE",
    default=DEFAULT_REGISTRY,
    show_default=True,
    help="The registry to write.",
)
@options.subnets
@options.dynamic_batch
def command(
    model: str, output: Path, subnets: tuple[str, ...], loading: ModelOptions, dynamic_batch: bool
) -> None:
    """Write a starter registry, with its lock and its editor schema.

    A registry that was edited is never overwritten.
    """
    locking.require_registry_name(output)
    with progress():
        pending = PendingPlan(None, dynamic_batch=dynamic_batch)
        opened = open_model(model, subnets, options=loading, registry=pending.registry_for)
        signatures = locking.signatures_to_lock(output, opened.signatures, opened.passed_over)
        suggestions = {name: getattr(s, "suggestions", {}) for name, s in opened.subnets.items()}
    if locking.is_edited(output, signatures, suggestions):
        named = " ".join([model, *loading.words])
        raise RemodelerError(
            f"{output} exists and was edited, so nothing was written: refresh its lock with "
            f"`remodeler lock {named} -c {output}`, or name another file with -o"
        )
    write_text(output, locking.starter_for(output, signatures, suggestions))
    for path in (output, *locking.write_lock(output, signatures)):
        click.echo(f"wrote {path}")
    click.echo(f"next: edit {output}, then run `remodeler check {output}`", err=True)
