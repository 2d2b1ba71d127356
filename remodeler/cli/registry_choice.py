"""Chooses the registry that a command applies to its MODEL."""

from __future__ import annotations

import os
from pathlib import Path

import click

from remodeler.checking.files import (
    DEFAULT_REGISTRY,
    FoundRegistry,
    is_lock,
    lock_of,
    registries_of,
)
from remodeler.cli.stored import exported_contract, holds_signatures
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import listing, printable
from remodeler.pipeline.folder.records import CONTRACT
from remodeler.providers.options import ModelOptions
from remodeler.schema.document import read_document
from remodeler.schema.source import Source


def model_and_registry(
    model: str | None, loading: ModelOptions, config: Path | None, no_config: bool = False
) -> tuple[str, ModelOptions, Path | str | None]:
    """With no MODEL, the registry names it."""
    if model is not None:
        return model, loading, chosen_registry(model, config, no_config)
    found = [config] if config else registries_of(lock_of(DEFAULT_REGISTRY))
    if no_config or len(found) != 1:
        raise click.UsageError("name a MODEL, or with -c a registry whose `$build` names one")
    return *model_in(found[0], loading), found[0]


def model_in(registry: Path, loading: ModelOptions) -> tuple[str, ModelOptions]:
    """That of its `$build`. What the command line adds goes over the block's own."""
    from remodeler.providers.named_model import model_options, required_block

    document = read_document(Source.read(registry))
    block = required_block(document)
    own = model_options(document, block)
    flags = tuple(dict.fromkeys([*own.flags, *loading.flags]))
    return block.model, ModelOptions({**own.args, **loading.args}, flags, own.folder)


def chosen_registry(model: str, config: Path | None, no_config: bool) -> Path | str | None:
    """That of `-c`, or else the one that is there: beside a lock, or in the current folder."""
    if config and no_config:
        raise click.UsageError("-c names a registry, and --no-config leaves it: give one of them")
    if config or no_config:
        return config
    is_own_lock = is_lock(Path(model))
    if holds_signatures(model) and not is_own_lock:  # a contract has had its registry
        return None
    found = registries_of(Path(model) if is_own_lock else lock_of(DEFAULT_REGISTRY))
    if not found:
        return None
    choice = f"`-c {found[0]}` applies it, and `--no-config` leaves it"
    if len(found) > 1:
        raise RemodelerError(f"which of {listing(found)} is the registry? {choice}")
    if exported_contract(model) or os.path.isfile(Path(model, CONTRACT)):  # noqa: PTH113
        raise RemodelerError(
            f"an export wrote {model}, so {found[0]} may be in it already: {choice}"
        )
    click.echo(printable(f"note: applying {found[0]}; `--no-config` leaves it"), err=True)
    registry = click.get_current_context().meta["FoundRegistry"] = FoundRegistry(found[0])
    return registry
