"""`remodeler probe`."""

from __future__ import annotations

from pathlib import Path

import click

from remodeler.checking.plans import PendingPlan
from remodeler.cli import options
from remodeler.cli.progress import progress
from remodeler.cli.registry_choice import model_and_registry
from remodeler.model.budget import Budget
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import counted, quoted
from remodeler.pipeline.warnings import warn_of_drift
from remodeler.providers.loader import open_model
from remodeler.providers.options import ModelOptions
from remodeler.schema.writer import under_variant

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command(cls=options.ModelCommand)
@click.argument("model", required=False)
@options.config
@options.no_config
@options.subnets
@options.inputs
@click.option(
    "--seconds",
    type=_POSITIVE,
    metavar="N",
    default=60,
    show_default=True,
    help="The time for each subnet.",
)
@click.option(
    "--memory",
    type=_POSITIVE,
    metavar="MIB",
    default=2048,
    show_default=True,
    help="The memory that a run may add to the model's own.",
)
def command(
    model: str | None,
    config: Path | None,
    no_config: bool,
    subnets: tuple[str, ...],
    loading: ModelOptions,
    inputs: tuple[str, ...],
    seconds: float,
    memory: float,
) -> None:
    """Find the sizes at which a model really runs, and print them as registry lines.

    The registry's pins, collapses and constants hold while it runs. With no MODEL, its `$build`
    names one.
    """
    model, loading, registry = model_and_registry(model, loading, config, no_config)
    pending = PendingPlan(registry, only=subnets)
    with progress():
        opened = open_model(
            model, subnets, options.read_inputs(inputs), loading, pending.registry_for
        )
        warn_of_drift(registry, opened.signatures, opened.passed_over)
        plans = pending.bind(opened.signatures, opened.passed_over)
        from remodeler.pipeline.probe import Probe
        from remodeler.verification.subjects import Source

        lines, runs = list[str](), 0
        for name, plan in plans.items():
            if not isinstance(source := opened.subnets[plan.raw.name], Source):
                raise RemodelerError(f"the provider of {quoted(name)} gives no way to run it")
            probe = Probe(plan, source, Budget(seconds, memory))
            own = list(probe.lines())
            lines += under_variant(plan.final.name, own, is_first=own[0] not in lines)
            runs += probe.sampler.count
    click.echo(
        f"# Found in {counted(runs, 'run')}, within {seconds:g} s a subnet and {memory:g} MiB."
    )
    click.echo("\n".join(lines))
