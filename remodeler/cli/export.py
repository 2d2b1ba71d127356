"""`remodeler export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from remodeler.cli import options
from remodeler.cli.progress import progress
from remodeler.cli.registry_choice import model_and_registry
from remodeler.cli.target_flags import given_options, target_flags
from remodeler.cli.verdicts import comparison_text, measured_text, show_measurement, show_remarks
from remodeler.model.budget import MEBIBYTES, SECONDS
from remodeler.model.report import Exported, Verification
from remodeler.pipeline.export import advised_export
from remodeler.pipeline.folder.records import CONTRACT, EVIDENCE
from remodeler.providers.options import ModelOptions
from remodeler.targets.table import FORMATS

tolerance_option = click.option(
    "--tolerance",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="X",
    help="The relative error allowed.  [default: 0.001 for float32]",
)
data_option = click.option(
    "--data",
    metavar="GLOB",
    help="Real calls to compare on, in place of the registry's `data`. Put it in quotes.",
)
_POSITIVE = click.FloatRange(0, min_open=True)
budget_option = click.option(
    "--budget",
    type=_POSITIVE,
    default=SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="The CPU time for a subnet. An export stops past it and what the model's size explains.",
)
memory_option = click.option(
    "--memory",
    type=_POSITIVE,
    default=MEBIBYTES,
    show_default=True,
    metavar="MIB",
    help="The memory that one run may need.",
)


@click.command(cls=options.ModelCommand)
@click.argument("model", required=False)
@options.config
@options.no_config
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
@data_option
@options.dynamic_batch
@click.option("--static", is_flag=True, help="Write a static artifact for each listed size.")
@click.option("--no-verify", is_flag=True, help="Do not compare the result with the model.")
@tolerance_option
@budget_option
@memory_option
@click.option("--strict", is_flag=True, help="Fail, and write nothing, on any warning or doubt.")
@click.option("--samples", is_flag=True, help="Store inputs and outputs, for `verify` to replay.")
@click.option("--force", is_flag=True, help="Replace files that no export wrote.")
def command(
    model: str | None,
    config: Path | None,
    no_config: bool,
    to: str,
    output: Path,
    subnets: tuple[str, ...],
    loading: ModelOptions,
    inputs: tuple[str, ...],
    data: str | None,
    dynamic_batch: bool,
    static: bool,
    no_verify: bool,
    tolerance: float | None,
    budget: float,
    memory: float,
    strict: bool,
    samples: bool,
    force: bool,
    **own: Any,
) -> None:
    """Export each subnet with its new boundary, and verify it against the model.

    Where verification fails, nothing is written. With no MODEL, the registry's `$build` names one.
    """
    model, loading, registry = model_and_registry(model, loading, config, no_config)
    given = given_options(to, own, "--to")
    with progress():
        results = advised_export(
            model,
            registry,
            to=to,
            output=output,
            subnets=subnets,
            dynamic_batch=dynamic_batch,
            static=static,
            verify=not no_verify,
            inputs=options.read_inputs(inputs),
            data=data,
            tolerance=tolerance,
            budget=budget,
            memory=memory,
            strict=strict,
            samples=samples,
            force=force,
            loading=loading,
            **given,
        )
    for result in results:
        _show(result)
    for path in dict.fromkeys(each for result in results for each in result.companions):
        click.echo(f"wrote {path}")
    click.echo(f"wrote {output / CONTRACT}")
    click.echo(f"wrote {output / EVIDENCE}")


command.params += target_flags()


def _show(result: Exported) -> None:
    verification = result.verification
    what = f"{result.path}, function {result.function}" if result.function else result.path
    click.echo(f"wrote {what}: {_verdict(verification) if verification else 'not verified'}")
    if verification and verification.measurement:
        show_measurement(verification.measurement)
    notes = (*result.notes, *(verification.notes if verification else ()))
    show_remarks(notes, verification.doubts if verification else ())


def _verdict(verification: Verification) -> str:
    if not verification.sizes:
        return f"{verification.status}: it was not compared"
    compared = comparison_text(
        verification.sizes, verification.largest_error, verification.data_samples
    )
    if measurement := verification.measurement:
        where = f" by {verification.stand_in}" if verification.stand_in else ""
        return (
            f"{measured_text(verification.status, measurement)}{where}; float32 matches {compared}"
        )
    if stand_in := verification.stand_in:
        return f"partial: not run in its own runtime; {stand_in} matches {compared}"
    return f"partial: it matches {compared}" if verification.doubts else f"verified {compared}"
