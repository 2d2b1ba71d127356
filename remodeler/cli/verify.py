"""`remodeler verify`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from remodeler.backends.reader import format_of
from remodeler.cli import options
from remodeler.cli.export import budget_option, data_option, memory_option, tolerance_option
from remodeler.cli.progress import progress
from remodeler.cli.registry_choice import chosen_registry
from remodeler.cli.stored import hold_still
from remodeler.cli.verdicts import (
    comparison_text,
    measured_text,
    show_layers,
    show_measurement,
    show_remarks,
)
from remodeler.model.budget import Budget
from remodeler.model.errors import RemodelerError
from remodeler.model.report import Judgement
from remodeler.model.spelling import printable, printable_lines
from remodeler.pipeline.folder.audit import audit
from remodeler.pipeline.verify_against import judge
from remodeler.providers.options import ModelOptions


@click.command(cls=options.ModelCommand)
@click.argument("path", metavar="DIR|ARTIFACT", type=options.FILE)
@click.option("--against", metavar="MODEL", help="Compare the artifact with this model.")
@options.config
@options.no_config
@options.subnets
@options.inputs
@data_option
@tolerance_option
@budget_option
@memory_option
@click.option("--strict", is_flag=True, help="Fail on any warning or doubt, or a skipped check.")
@options.text_or_json
def command(
    path: Path,
    against: str | None,
    config: Path | None,
    no_config: bool,
    subnets: tuple[str, ...],
    inputs: tuple[str, ...],
    data: str | None,
    tolerance: float | None,
    budget: float,
    memory: float,
    loading: ModelOptions,
    strict: bool,
    format: str,
) -> None:
    """Check an export's folder against its evidence, or any artifact against a model.

    In a folder, each artifact is checked against its hash and the contract, and its stored samples
    are replayed. With --against, an artifact is judged as an export would be. No file is changed.
    """
    if against is None and (
        config or subnets or inputs or data or tolerance or loading.shape_the_model
    ):
        raise click.UsageError("name the model that these options are for, with --against")
    hold_still(path)
    if not path.exists():
        raise RemodelerError(f"there is no file or folder {path}")
    with progress():
        if against is not None:
            given = options.read_inputs(inputs)
            found = [
                judge(
                    path,
                    against,
                    chosen_registry(against, config, no_config),
                    subnets=subnets,
                    inputs=given,
                    loading=loading,
                    data=data,
                    tolerance=tolerance,
                    budget=Budget(budget, memory),
                )
            ]
        elif path.is_dir() and not format_of(path.name):
            found = audit(path, trust=loading.trust)
        else:
            found = audit(path.parent, path.name, trust=loading.trust)
    if format == "json":
        listed = [each.model_dump(mode="json") for each in found]
        click.echo(json.dumps({"artifacts": listed}, indent=2))
    else:
        for each in found:
            _show(each)
    failed = any(each.status == "failed" for each in found)
    doubted = any(each.status not in ("verified", "measured") or each.warnings for each in found)
    click.get_current_context().exit(int(failed or (strict and doubted)))


def _show(found: Judgement) -> None:
    told: str = found.status
    if found.fault:
        told = f"{click.style(told, fg='red', bold=True)}: {printable_lines(found.fault)}"
    elif found.status == "skipped":
        told = "skipped: it was exported with `--no-verify`"
    elif found.measurement:
        told = measured_text(found.status, found.measurement)
    elif found.sizes and found.largest_error is not None:
        verb = ": it matches" if found.doubts else ""
        compared = comparison_text(found.sizes, found.largest_error, found.data_samples)
        told += f"{verb} {printable(compared)}"
    click.echo(f"{printable(str(found.path))}: {told}")
    show_layers(found.divergence)
    if found.measurement:
        show_measurement(found.measurement)
    show_remarks(found.notes, found.doubts)
