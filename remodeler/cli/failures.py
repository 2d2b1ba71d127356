"""Prints an error that ends a command, or one target of a build."""

from __future__ import annotations

import click

from remodeler.model.errors import RegistryError, RemodelerError, VerificationError, cause_of
from remodeler.model.spelling import printable_lines


class Terminated(KeyboardInterrupt):
    """SIGTERM, raised as an interrupt is so that what is half written gets removed."""


def report_failure(error: BaseException) -> int:
    """Gives the exit status."""
    if isinstance(error, KeyboardInterrupt):
        click.echo("stopped" if isinstance(error, Terminated) else "interrupted", err=True)
        return 143 if isinstance(error, Terminated) else 130
    if isinstance(error, RegistryError):
        from remodeler.cli.reporter import as_text, exit_status

        click.echo(as_text(error.diagnostics), err=True, nl=False)
        if found := click.get_current_context().meta.get("FoundRegistry"):
            click.echo(printable_lines(f"note: {found.advice}"), err=True)
        return exit_status(error.diagnostics)
    if isinstance(error, RemodelerError):
        label, message = "error", str(error)
    elif isinstance(error, MemoryError | OSError):
        label, message = "error", cause_of(error)
    else:
        label = "internal error"
        message = (
            f"{cause_of(error)}\nThis is a bug in shape-remodeler, and no fault of the model. "
            "`--verbose` shows the traceback to report."
        )
    click.echo(f"{click.style(label, fg='red', bold=True)}: {printable_lines(message)}", err=True)
    if not isinstance(error, VerificationError):
        return 2
    from remodeler.cli.verdicts import show_layers

    show_layers(error.divergence, err=True)
    return 1
