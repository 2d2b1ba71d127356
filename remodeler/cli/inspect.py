"""`remodeler inspect`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import click

from remodeler.appliers.stages import signatures_at
from remodeler.checking.plans import Config, PendingPlan
from remodeler.cli import options
from remodeler.cli.inner import as_json, as_text, matching
from remodeler.cli.progress import progress
from remodeler.cli.registry_choice import chosen_registry
from remodeler.cli.stored import exported_contract, hold_still, holds_signatures, stored_signatures
from remodeler.model.plan import SubnetPlan
from remodeler.model.registry import Registry
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.model.spelling import printable
from remodeler.pipeline.warnings import warn_of_drift
from remodeler.providers.base import refined
from remodeler.providers.loader import chosen, open_model
from remodeler.providers.options import ModelOptions
from remodeler.schema.signature_file import signatures_text
from remodeler.schema.writer import flow_text


@click.command(
    cls=options.ModelCommand, epilog="LOCK is a lock, a contract or an exported artifact."
)
@click.argument("model", metavar="MODEL|LOCK")
@options.config
@options.no_config
@click.option(
    "--stage",
    type=click.Choice([stage.value for stage in Stage], case_sensitive=False),
    help="How much of the registry to apply.  [default: final with -c, else raw]",
)
@click.option("--diff", is_flag=True, help="Show each tensor before and after.")
@click.option(
    "--inner",
    metavar="[PATTERN]",
    is_flag=False,
    flag_value="*",
    help="List the inner tensors, or a module's submodules, whose names hold PATTERN.",
)
@options.text_or_json
@options.subnets
def command(
    model: str,
    config: Path | None,
    no_config: bool,
    stage: str | None,
    diff: bool,
    inner: str | None,
    format: str,
    subnets: tuple[str, ...],
    loading: ModelOptions,
) -> None:
    """Show a model's signatures, before or after a registry.

    --diff and a later --stage take the shapes.yaml that is there, unless -c names another.
    """
    hold_still(model)
    is_later = stage not in (None, Stage.RAW) and not exported_contract(model)
    registry = chosen_registry(model, config, no_config) if config or diff or is_later else None
    if diff and registry is None:
        raise click.UsageError("--diff shows what a registry changes: name one with -c")
    wanted = Stage(stage) if stage else Stage.FINAL if registry else Stage.RAW
    pending = PendingPlan(registry, only=subnets)
    if inner is not None:
        if diff or stage or holds_signatures(model):
            raise click.UsageError("--inner looks into a model, and takes no --diff or --stage")
        with progress():
            opened = open_model(model, subnets, options=loading, registry=_shapes_only(pending))
            found = matching(opened, inner)
        click.echo(as_json(found) if format == "json" else as_text(found))
        return
    passed_over: Sequence[str] = ()
    sources: Mapping[str, object] = {}
    judging: list[str] = []
    with progress():
        # With a registry, an exported file is a model to remodel again.
        own = None if registry or stage not in (None, Stage.FINAL) else exported_contract(model)
        if own and not loading.shape_the_model and set(subnets) <= {own.name}:
            signatures = [own]
        else:
            signatures, passed_over, sources = signatures_of(
                model, subnets, loading, pending, registry
            )
        if registry or (stage and any(each.stage is not wanted for each in signatures)):
            resolved = pending.resolve(signatures, passed_over).values()
            if wanted is Stage.FINAL:
                signatures = [refined(sources.get(r.scope.name), r.plan).final for r in resolved]
                judging = [line for each in resolved for line in _judging_lines(each.plan)]
            else:
                signatures = signatures_at(resolved, wanted)
    if format == "json":
        click.echo(signatures_text(signatures).encode(), nl=False)
        return
    from remodeler.cli.tables import print_signatures_rich

    print_signatures_rich(signatures, diff=diff)
    for line in judging:
        click.echo(printable(line))


def _judging_lines(plan: SubnetPlan) -> Iterator[str]:
    """The keys that are no part of a signature."""
    if plan.data:
        yield f"{plan.final.name}: data {plan.data}"
    for name, accept in plan.accept.items():
        yield f"{plan.final.name}: {name} accepts {flow_text(accept.bars)}"


def _shapes_only(pending: PendingPlan) -> Callable[[Collection[str]], Registry]:
    """A wrong name among the other edits must not stand in the way of the list."""
    return lambda names: Registry.model_validate(
        {
            "subnets": {
                name: {"source": {"shapes": rules.source.shapes}}
                for name, rules in pending.registry_for(names).subnets.items()
                if rules.source
            }
        }
    )


def signatures_of(
    model: str, only: Sequence[str], loading: ModelOptions, pending: PendingPlan, registry: Config
) -> tuple[list[SubnetSignature], Sequence[str], Mapping[str, object]]:
    """The wanted signatures of a model or a file, the others' names, and the subnets."""
    if not holds_signatures(model):
        opened = open_model(model, only, options=loading, registry=pending.registry_for)
        warn_of_drift(registry, opened.signatures, opened.passed_over)
        return opened.signatures, opened.passed_over, opened.subnets
    options.refuse(loading, f"{model} holds signatures only")
    stored = {signature.name: signature for signature in stored_signatures(Path(model))}
    wanted = chosen(stored, only)
    return [stored[name] for name in wanted], [name for name in stored if name not in wanted], {}
