"""`remodeler check`. This is the pre-commit hook, so it imports the rest only when asked to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from remodeler.checking import files
from remodeler.checking.check import Checker, has_lock, raw_signatures
from remodeler.cli import options
from remodeler.cli import reporter as reporting
from remodeler.model.diagnostic import Diagnostic
from remodeler.model.errors import RegistryError
from remodeler.model.registry import Registry
from remodeler.model.spelling import counted, printable, quoted
from remodeler.providers.options import ModelOptions
from remodeler.schema.source import Source
from remodeler.validators.validate import TargetRules

if TYPE_CHECKING:
    from remodeler.providers.loader import OpenModel


def _as_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    from remodeler.cli.sarif import as_sarif

    return as_sarif(diagnostics)


_FORMATS: dict[str, Callable[[Sequence[Diagnostic]], str]] = {
    "text": reporting.as_text,
    "json": reporting.as_json,
    "github": reporting.as_github,
    "sarif": _as_sarif,
}


class _Command(options.ModelCommand):
    """The targets and their flags are loaded only where the command line may name one."""

    def other_params(self) -> list[click.Parameter]:
        from remodeler.cli.target_flags import target_flags
        from remodeler.targets.table import TARGETS

        help = "Also apply this target's rules."
        target = click.Option(["--target"], type=click.Choice(TARGETS), help=help)
        return [target, *target_flags()]


@click.command(cls=_Command)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=options.FILE)
@click.option(
    "--model",
    metavar="[MODEL]",
    is_flag=False,
    flag_value="",
    help="Check against the model itself, and its lock too. `$build` may name it.",
)
@options.subnets
@click.option(
    "--format", type=click.Choice(list(_FORMATS)), default="text", help="How to print the findings."
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Fix the typos that can only mean one thing.")
@click.option(
    "--schema",
    type=options.FILE,
    metavar="FILE",
    help="Also check each registry against this JSON Schema.",
)
@click.option("--only-registries", is_flag=True, help="Skip a FILE that is no registry or lock.")
@click.option("--explain", metavar="CODE", help="Explain a diagnostic, and check nothing.")
def command(
    paths: tuple[Path, ...],
    model: str | None,
    subnets: tuple[str, ...],
    loading: ModelOptions,
    format: str,
    strict: bool,
    fix: bool,
    schema: Path | None,
    only_registries: bool,
    explain: str | None,
    target: str | None = None,
    **flags: object,
) -> None:
    """Validate registries, each against the lock beside it.

    A lock stands for its registry, and a folder for the registries below it. With no FILE, the
    current folder is searched.
    """
    if explain is not None:
        from remodeler.validators.codes import explanation

        click.echo(explanation(explain))
        return
    if model and model.lower().endswith(files.REGISTRY_SUFFIXES):  # as in `--model shapes.yaml`
        paths, model = (Path(model), *paths), ""
    if subnets and model is None:
        raise click.UsageError("--subnet narrows --model, which is not given")
    if model is None:
        options.refuse(loading, "--model is not given")
    target_rules = _target_rules(target, flags)
    found_files = list(dict.fromkeys(files.registries_at(paths or [Path()], only_registries)))
    checker = replace(_checker(schema, target_rules), target=target)
    opened = _open(model, subnets, loading, target) if model else None
    diagnostics: list[Diagnostic] = []
    for path in found_files:
        with ExitStack() as stack:
            if model == "":
                from remodeler.cli.registry_choice import model_in
                from remodeler.providers.own_modules import own_modules

                stack.enter_context(own_modules(path.parent))
                named, own_loading = model_in(path, loading)
                opened = _open(named, subnets, own_loading, target)
            diagnostics += _check_file(
                path, _with_model(checker, opened, path) if opened else checker, fix
            )
    click.echo(_FORMATS[format](diagnostics), nl=False)
    if model is None:
        for path in found_files:
            if path.is_file() and not files.is_lock(path) and not has_lock(path):
                _say_unlocked(path, format)
    if format == "text" and found_files:
        click.echo(_summary(len(found_files), diagnostics, fix))
    status = reporting.exit_status(diagnostics, strict=strict)
    click.get_current_context().exit(status or int(strict and bool(reporting.logged_warnings())))


def _target_rules(target: str | None, flags: dict[str, object]) -> TargetRules | None:
    if target is None and not flags:
        return None
    from remodeler.cli.target_flags import given_options
    from remodeler.targets.table import rules_for

    own = given_options(target, flags, "--target")
    return rules_for(target, **own) if target else None


def _checker(schema: Path | None, target_rules: TargetRules | None) -> Checker:
    if schema is None:
        return Checker(target_rules=target_rules)
    from remodeler.checking.team_schema import TeamSchema

    return Checker(team_schema=TeamSchema(schema), target_rules=target_rules)


def _open(
    model: str,
    subnets: Sequence[str],
    loading: ModelOptions,
    target: str | None,
) -> OpenModel:
    from remodeler.backends.backend import check_sources
    from remodeler.cli.progress import progress
    from remodeler.providers.loader import open_model

    with progress():
        opened = open_model(model, subnets, options=loading)
        if target:
            check_sources(target, opened.subnets)
    return opened


def _with_model(checker: Checker, model: OpenModel, path: Path) -> Checker:
    """The model is taken as this registry's `source` blocks edit it."""
    from remodeler.checking.plans import sources_in
    from remodeler.cli.progress import progress

    def try_on_model(registry: Registry) -> list[Diagnostic]:
        from remodeler.pipeline.check_model import unserved

        with progress():
            return list(unserved(registry, opened.signatures, opened.subnets))

    with progress():
        sources = sources_in(path)
        try:
            opened = model.edited(sources(model.subnets)) if sources else model
        except RegistryError:  # the block has a fault, which the checker reports
            return checker
        return replace(
            checker,
            signatures=opened.signatures,
            passed_over=opened.passed_over,
            try_on_model=try_on_model,
        )


def _check_file(path: Path, checker: Checker, fix: bool) -> list[Diagnostic]:
    if files.is_lock(path):  # one with no registry
        return raw_signatures(path)[1]
    locked, found = raw_signatures(files.lock_of(path) if has_lock(path) else None)
    if checker.signatures is None:
        checker = replace(checker, signatures=locked)
    elif locked is not None:
        from remodeler.checking.locks import stale_lock

        found += stale_lock(files.lock_of(path), locked, checker.signatures, checker.passed_over)
    try:
        source = Source.read(path)
    except RegistryError as refusal:
        return [*found, *refusal.diagnostics]
    if fix and not found:
        source = _fix(path, source, checker)
    return found + checker.report(source)


def _fix(path: Path, source: Source, checker: Checker) -> Source:
    from remodeler.checking.fixer import fixed
    from remodeler.schema.atomic import replacing

    corrected, done = fixed(source, checker)
    if done:
        with replacing(path) as stream:
            stream.write(source.encode(corrected.text or ""))
    for wrong, right in done:
        click.echo(
            f"fixed {printable(str(path))}: {quoted(wrong)} is now {quoted(right)}", err=True
        )
    return corrected


def _say_unlocked(path: Path, format: str) -> None:
    note = (
        f"{printable(str(path))} has no lock, so its names were not held against a model; "
        f"`remodeler lock MODEL -c {printable(str(path))}` writes one"
    )
    if format == "github":
        click.echo(reporting.workflow_command("notice", note, file=path, title="no lock"), nl=False)
    else:
        click.echo(f"note: {note}", err=format != "text")


def _summary(checked: int, diagnostics: list[Diagnostic], fixing: bool) -> str:
    errors = sum(found.is_error for found in diagnostics)
    warnings = len(diagnostics) - errors + len(reporting.logged_warnings())
    counts = [counted(n, noun) for n, noun in ((errors, "error"), (warnings, "warning")) if n]
    fixable = 0 if fixing else sum(found.fix is not None for found in diagnostics)
    hint = f"; `--fix` may correct {fixable}" if fixable else ""
    return f"{counted(checked, 'file')} checked: {', '.join(counts) or 'all fine'}{hint}"
