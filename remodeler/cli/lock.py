"""`remodeler lock`."""

from __future__ import annotations

from pathlib import Path

import click

from remodeler.checking import locks as locking
from remodeler.checking.files import DEFAULT_REGISTRY, lock_of
from remodeler.checking.plans import sources_in
from remodeler.cli import options
from remodeler.cli import reporter as reporting
from remodeler.cli.progress import progress
from remodeler.cli.registry_choice import model_in
from remodeler.providers.loader import open_model
from remodeler.providers.options import ModelOptions
from remodeler.schema.signature_file import load_signatures


@click.command(cls=options.ModelCommand)
@click.argument("model", required=False)
@click.option(
    "-c",
    "--config",
    type=options.FILE,
    metavar="FILE",
    default=DEFAULT_REGISTRY,
    show_default=True,
    help="The registry that the files lie beside.",
)
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit 1 where the model has drifted."
)
@options.subnets
def command(
    model: str | None, config: Path, check: bool, subnets: tuple[str, ...], loading: ModelOptions
) -> None:
    """Refresh a registry's lock and editor schema from the model, which its `$build` may name."""
    locking.require_registry_name(config)
    named = " ".join(["remodeler lock", *([model] if model else []), *loading.words])
    if model is None:
        if not config.exists():
            raise click.UsageError(f"name a MODEL, since there is no {config} to name one")
        model, loading = model_in(config, loading)
    lock = lock_of(config)
    if check and not lock.exists():
        click.echo(f"{lock} does not exist; `{named} -c {config}` writes it")
        click.get_current_context().exit(1)
    with progress():
        opened = open_model(model, subnets, options=loading, registry=sources_in(config))
        found = opened.signatures
    if not check:
        signatures = locking.signatures_to_lock(config, found, opened.passed_over)
        for path in locking.write_lock(config, signatures):
            click.echo(f"wrote {path}")
        return
    locked = load_signatures(lock)
    stale = locking.stale_lock(lock, locked, found, opened.passed_over)
    stale, note = (stale, None) if stale else locking.stale_schema(config, locked)
    click.echo(reporting.as_text(stale).rstrip() or f"{lock} is current")
    if note:
        click.echo(f"note: {note}")
    click.get_current_context().exit(reporting.exit_status(stale))
