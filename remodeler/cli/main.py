"""The command group: finds each command when it is asked for, and turns errors into exit codes."""

from __future__ import annotations

import sys
from importlib import import_module

import click

from remodeler.cli.verbose import VERBOSE, is_verbose
from remodeler.model.errors import RegistryError, RemodelerError, VerificationError, cause_of
from remodeler.model.spelling import printable_lines

# Each is the `command` of the module of that name. A run imports only the one that it needs.
COMMANDS = (
    "init",
    "lock",
    "check",
    "inspect",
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


class Terminated(KeyboardInterrupt):
    """SIGTERM, raised as an interrupt is so that what is half written gets removed."""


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
            ctx.exit(_report(error))


def _report(error: BaseException) -> int:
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


@click.group(
    cls=_Commands, params=[VERBOSE], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="shape-remodeler")
def main() -> None:
    """State a model's IO boundary in one YAML file, check it, and export to it.

    Exit status: 0 fine, 1 findings, 2 could not run, 130 interrupted.
    """
