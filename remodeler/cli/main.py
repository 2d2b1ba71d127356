"""The command group: finds each command when it is asked for, and turns errors into exit codes."""

from __future__ import annotations

import sys
from importlib import import_module

import click

from remodeler.model.errors import RegistryError, RemodelerError, VerificationError
from remodeler.model.spelling import printable

# Each is the `command` of the module of that name. A run imports only the one that it needs.
COMMANDS = (
    "init",
    "lock",
    "check",
    "inspect",
    "export",
    "diff",
    "schema",
    "probe",
    "profile",
    "fillshape",
    "run",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"remodeler.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        for stream in (sys.stdout, sys.stderr):  # a name may be beyond the terminal's encoding
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except RegistryError as error:
            from remodeler.cli.reporting import as_text, exit_status

            click.echo(as_text(error.diagnostics), err=True, nl=False)
            ctx.exit(exit_status(error.diagnostics))
        except RemodelerError as error:
            message = "\n".join(map(printable, str(error).split("\n")))
            click.echo(f"{click.style('error', fg='red', bold=True)}: {message}", err=True)
            ctx.exit(1 if isinstance(error, VerificationError) else 2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="shape-remodeler")
def main() -> None:
    """State a model's IO boundary in one YAML file, check it, and export to it.

    Exit status: 0 fine, 1 findings, 2 could not run.
    """
