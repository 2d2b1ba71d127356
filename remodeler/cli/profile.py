"""`remodeler profile`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import click

from remodeler.backends.profiles import openvino, tensorrt, triton
from remodeler.backends.profiles.profile import Profile
from remodeler.checking.plans import PendingPlan
from remodeler.cli import options
from remodeler.cli.inspect import signatures_of
from remodeler.cli.progress import progress
from remodeler.cli.registry_choice import chosen_registry
from remodeler.cli.stored import exported_contract, hold_still
from remodeler.model.budget import Budget
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.model.spelling import printable, quoted
from remodeler.providers.base import refined
from remodeler.providers.loader import chosen
from remodeler.providers.options import ModelOptions
from remodeler.resolve.subnet import Resolved
from remodeler.targets.table import FORMATS, TARGETS, rules_for


@click.command(cls=options.ModelCommand, epilog="LOCK is a lock, or a contract with no -c.")
@click.argument("model", metavar="MODEL|LOCK")
@options.config
@options.no_config
@click.option(
    "--for",
    "tool",
    type=click.Choice([name for name in TARGETS if name not in FORMATS]),
    required=True,
    help="Print trtexec's flags, a config.pbtxt, or ovc's --input.",
)
@click.option(
    "--format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="For tensorrt, json gives onnxruntime's provider options, by subnet.",
)
@options.subnets
def command(
    model: str,
    config: Path | None,
    no_config: bool,
    tool: str,
    format: str,
    subnets: tuple[str, ...],
    loading: ModelOptions,
) -> None:
    """Print the registry's sizes as a serving tool spells them, for the ONNX export.

    With several subnets, each part follows a `# NAME` line. Notes go to standard error.
    """
    if format == "json" and tool != "tensorrt":
        raise click.UsageError("only --for tensorrt has --format json")
    hold_still(model)
    # An exported file is served as it is, to the contract that it carries.
    own = None if config else exported_contract(model)
    if own:
        chosen([own.name], subnets)  # raises for another name
    registry = None if own else chosen_registry(model, config, no_config)
    pending = PendingPlan(registry, only=subnets)
    with progress():
        signatures, passed_over, sources = (
            ([own], (), {}) if own else signatures_of(model, subnets, loading, pending, registry)
        )
        if registry is None:
            # A contract is checked against the tool's rules, like a model with no registry.
            signatures = [each.model_copy(update={"stage": Stage.RAW}) for each in signatures]
        plans = pending.resolve(signatures, passed_over, rules_for(tool))
        finals = {n: _served(sources.get(p.plan.raw.name), p.plan) for n, p in plans.items()}
    if format == "json":
        found = {name: tensorrt.provider_options(final) for name, final in finals.items()}
        click.echo(json.dumps(found, indent=2))
    for name, plan in plans.items():
        text, notes = _profile(tool, finals[name], plan)
        if tool == "tensorrt":
            source = (
                Path(model) if own and model.endswith(".onnx") else sources.get(plan.plan.raw.name)
            )
            notes = [*notes, *tensorrt.shape_tensor_notes(finals[name], source)]
        if format == "text":
            heading = [f"# {printable(name)}"] if len(plans) > 1 else []
            click.echo("\n".join([*heading, *filter(None, [text])]).encode())
        _say(name, notes)


def _served(source: object, plan: SubnetPlan) -> SubnetSignature:
    """The contract that an export would have. A lock cannot tell which sizes the model refuses."""
    if source is None:
        return plan.final
    from remodeler.verification.study import served_plan
    from remodeler.verification.subjects import Source

    plan = refined(source, plan)
    return (served_plan(plan, source, Budget()) if isinstance(source, Source) else plan).final


def _profile(tool: str, final: SubnetSignature, plan: Resolved) -> Profile:
    if tool == "triton":
        return triton.model_config(final, plan.scope.batch_symbols)
    return (tensorrt.trtexec_flags if tool == "tensorrt" else openvino.input_flag)(final)


def _say(subnet: str, notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(f"note: {quoted(subnet)}: {note}", err=True)
