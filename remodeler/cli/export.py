"""`remodeler export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from remodeler.backends.exporting import CONTRACT, export
from remodeler.cli import options
from remodeler.cli.progress import progress
from remodeler.cli.target_flags import given_options, target_flags
from remodeler.model.report import Exported, Verification
from remodeler.model.spelling import printable
from remodeler.providers.options import ModelOptions
from remodeler.targets.table import FORMATS


@click.command(cls=options.ModelCommand)
@click.argument("model")
@options.config
@click.option("--to", type=click.Choice(list(FORMATS)), required=True, help="The format to write.")
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    metavar="DIR",
    required=True,
    help="The folder to write into.",
)
@options.subnets
@options.inputs
@click.option("--no-verify", is_flag=True, help="Do not compare the result with the model.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="X",
    help="The relative error allowed.  [default: 0.001 for float32]",
)
def command(
    model: str,
    config: Path | None,
    to: str,
    output: Path,
    subnets: tuple[str, ...],
    loading: ModelOptions,
    inputs: tuple[str, ...],
    no_verify: bool,
    tolerance: float | None,
    **own: Any,
) -> None:
    """Export each subnet with its new boundary, and verify it against the model.

    Where verification fails, nothing is written.
    """
    if config is None:
        options.mention_unused_registry()
    given = given_options(to, own, "--to")
    with progress():
        results = export(
            model,
            config,
            to=to,
            output=output,
            subnets=subnets,
            verify=not no_verify,
            inputs=options.read_inputs(inputs),
            tolerance=tolerance,
            args=loading.args,
            **dict.fromkeys(loading.flags, True),
            **given,
        )
    for result in results:
        _show(result)
    click.echo(f"wrote {output / CONTRACT}")


command.params += target_flags()


def _show(result: Exported) -> None:
    verification = result.verification
    click.echo(f"wrote {result.path}: {_verdict(verification) if verification else 'not verified'}")
    for note in (*result.notes, *(verification.notes if verification else ())):
        click.echo(f"  note: {printable(note)}")
    for doubt in verification.doubts if verification else ():
        click.echo(f"  doubt[{doubt.code}]: {printable(str(doubt))}")


def _verdict(verification: Verification) -> str:
    seen = {
        name: sorted({each[name] for each in verification.sizes}) for name in verification.sizes[0]
    }
    told = "; ".join(f"{name} = {', '.join(map(str, sizes))}" for name, sizes in seen.items())
    stand_in = verification.stand_in
    verb = f"not run in its own runtime; {stand_in} matches" if stand_in else "verified"
    return f"{verb} at {told or 'its fixed sizes'} (largest error {verification.largest_error:.2g})"
