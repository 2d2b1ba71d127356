"""The targets' own flags, made from the fields of their options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from remodeler.targets.table import TARGETS


def target_flags() -> list[click.Option]:
    flags = {}
    for target in TARGETS.values():
        for name, flag in target.options.flags():
            field = target.options.model_fields[name]
            takers = [each.name for each in TARGETS.values() if name in each.options.model_fields]
            kind = int if field.annotation == int | None else None
            if name in flags:  # the first target with it offers the most choices
                continue
            flags[name] = click.Option(
                [flag.name or f"--{name.replace('_', '-')}", name],
                type=click.Choice(flag.choices) if flag.choices else kind,
                is_flag=field.annotation is bool,
                multiple=field.default == (),
                metavar=flag.metavar,
                help=f"{', '.join(takers)}: {flag.help}",
            )
    return list(flags.values())


def given_options(target: str | None, values: Mapping[str, Any], chooser: str) -> dict[str, Any]:
    """The flags that were typed. `chooser` is the flag that names the target."""
    given = {k: v for k, v in values.items() if v is not False and v not in (None, ())}
    for flag in target_flags():
        takers = [name for name, row in TARGETS.items() if flag.name in row.options.model_fields]
        if flag.name in given and target not in takers:
            raise click.UsageError(f"{flag.opts[0]} needs {chooser} {' or '.join(takers)}")
    fields = TARGETS[target].options.model_fields if target else {}
    return {k: not fields[k].default if v is True else v for k, v in given.items()}
