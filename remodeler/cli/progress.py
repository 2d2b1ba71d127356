"""Shows progress and warnings on standard error while a model runs.

A record of the level INFO begins a stage. One of the level DEBUG is shown only with `--verbose`.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

import click

from remodeler.cli.verbose import is_verbose
from remodeler.model.diagnostic import Diagnostic
from remodeler.model.spelling import printable, printable_lines
from remodeler.patches import as_host
from remodeler.providers.installed import BUILT_IN


class _Handler(logging.Handler):
    def __init__(self, step: Callable[[str], None], say: Callable[[str], None]) -> None:
        super().__init__()
        self.step, self.say = step, say
        self.stage = ""

    def emit(self, record: logging.LogRecord) -> None:
        from remodeler.cli.reporter import as_text, logged_warnings

        if record.levelno >= logging.WARNING and click.get_current_context(silent=True):
            logged_warnings().append(record.getMessage())
        subject = record.args[0] if isinstance(record.args, tuple) and record.args else None
        if isinstance(subject, Diagnostic):
            self.say(as_text([subject]).removesuffix("\n"))
        elif record.levelno >= logging.WARNING:
            label = click.style("warning", fg="yellow", bold=True)
            self.say(f"{label}: {printable_lines(record.getMessage())}")
        elif record.levelno < logging.INFO:
            self.say(printable_lines(self.format(record)))
        elif (stage := printable(record.getMessage())) != self.stage:
            self.stage = stage
            self.step(stage)


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


@contextmanager
def progress() -> Iterator[None]:
    """The stage and the time so far on a terminal, and otherwise a line for each stage.

    What a user's model prints goes to standard error too, to keep the result apart.
    """
    stream, logger = sys.stderr, logging.getLogger("remodeler")
    with ExitStack() as stack:
        if stream.isatty() and not is_verbose():
            handler = stack.enter_context(_spinner())
        else:
            handler = _Handler(lambda s: click.echo(s, stream), lambda s: click.echo(s, stream))
        stack.enter_context(as_host())
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, logger, "propagate", logger.propagate)
        stack.callback(logger.removeHandler, handler)
        # A library may report at length on each model that it builds, in a user's factory too.
        for name in (name for provider in BUILT_IN for name in provider.noisy_loggers):
            noisy = logging.getLogger(name)
            stack.callback(noisy.removeFilter, _is_error)
            stack.callback(noisy.setLevel, noisy.level)
            noisy.addFilter(_is_error)  # for a library that sets its own level
            noisy.setLevel(logging.ERROR)  # for the loggers below this one
        logger.setLevel(logging.DEBUG if is_verbose() else logging.INFO)
        logger.propagate = False
        logger.addHandler(handler)
        yield


@contextmanager
def _spinner() -> Iterator[_Handler]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.text import Text

    console = Console(file=sys.stderr)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True) as shown:
        task = shown.add_task("starting")
        yield _Handler(
            lambda stage: shown.update(task, description=stage),
            lambda text: console.print(Text.from_ansi(text), soft_wrap=True),
        )
