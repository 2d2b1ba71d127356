"""`--verbose`, which stands before or after any command."""

from __future__ import annotations

import click

VERBOSE = click.Option(
    ["--verbose"],
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, is_given: is_given and ctx.meta.setdefault(__name__, True),
    help="Show each trial, all that an exporter says, and the traceback of an error.",
)


def is_verbose() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get(__name__))
