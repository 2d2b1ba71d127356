"""The command group: finds each command when it is asked for, and turns errors into exit codes."""

from __future__ import annotations

import sys
from importlib import import_module

import click

from remodeler.cli.failures import Terminated, report_failure
from remodeler.cli.verbose import VERBOSE, is_verbose
from remodeler.model.spelling import printable_lines

# Each is the `command` of the module of that name. A run imports only the one that it needs.
COMMANDS = (
    "init",
    "lock",
    "check",
    "inspect",
    "build",
    "export",
    "verify",
    "diff",
    "schema",
    "probe",
    "profile",
    "fillshape",
    "run",
    "lsp",
)


def terminate(*_: object) -> None:
    raise Terminated


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"remodeler.cli.{cmd_name}").command
        if all(param.name != VERBOSE.name for param in command.params):  # `fillshape` has its own
            command.params.append(VERBOSE)
        return command

    def invoke(self, ctx: click.Context) -> object:
        for stream in (sys.stdout, sys.stderr):  # a name may be beyond the terminal's encoding
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if is_verbose():
                import traceback

                click.echo(printable_lines(traceback.format_exc()), err=True)
            ctx.exit(report_failure(error))


@click.group(
    cls=_Commands, params=[VERBOSE], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="shape-remodeler")
def main() -> None:
    """State a model's IO boundary in one YAML file, check it, and export to it.

    Exit status: 0 fine, 1 findings, 2 could not run, 130 interrupted.
    """
