"""`remodeler fillshape`."""

from __future__ import annotations

import re
from pathlib import Path

import click

from remodeler import extras

_TOKEN = re.compile(r"(.+)=([0-9]{1,30}):([0-9]{1,30})")


def _parse_tokens(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[int, int]]:
    tokens: dict[str, tuple[int, int]] = {}
    for text in texts:
        match = _TOKEN.fullmatch(text)
        if match is None:
            raise click.BadParameter(f"`{text}` is not NAME=LOW:HIGH, as in seq=1:128")
        if match[1] in tokens:
            raise click.BadParameter(f"`{match[1]}` is given twice")
        tokens[match[1]] = int(match[2]), int(match[3])
    return tokens


@click.command("fillshape")
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write here, and not over MODEL.",
)
@click.option("--force", is_flag=True, help="Let copied weights replace a FILE.data of yours.")
@click.option("--keep", is_flag=True, help="Use the declared shapes, and report wrong ones.")
@click.option("--inplace-info", is_flag=True, help="Note which outputs can reuse which inputs.")
@click.option("--release-info", is_flag=True, help="Note where each value is last read.")
@click.option("--peak-memory", is_flag=True, help="Note scratch memory; report the peak.")
@click.option("--shape-tag", is_flag=True, help="Tag values and nodes as shape, axes or weight.")
@click.option("--show", is_flag=True, help="Print the model with its shapes, and save nothing.")
@click.option(
    "--why",
    metavar="VALUE",
    help="Name the node at which a dim of VALUE stopped being known. Saves only with -o.",
)
@click.option(
    "--token",
    "tokens",
    multiple=True,
    metavar="NAME=LOW:HIGH",
    callback=_parse_tokens,
    help="The ends of a dim, for --peak-memory. A copy made with -o is fixed at LOW. Repeatable.",
)
@click.option(
    "--verbose",
    type=click.IntRange(min=0),
    is_flag=False,
    flag_value=1,
    default=0,
    metavar="[LEVEL]",
    help="1 lists fresh symbols and constraints; 2 also every value.",
)
def command(
    model: Path,
    output: Path | None,
    force: bool,
    show: bool,
    why: str | None,
    tokens: dict[str, tuple[int, int]],
    verbose: int,
    **options: bool,
) -> None:
    """Write symbolic shapes and annotations into an ONNX file."""
    extras.require("onnx", "fillshape")
    from remodeler.onnxgraph.file.file import open_model
    from remodeler.onnxgraph.file.save_as import save_as
    from remodeler.onnxgraph.shapes import report
    from remodeler.onnxgraph.shapes.errors import ShapeConflictError
    from remodeler.onnxgraph.shapes.fill import fill_model, is_same_file
    from remodeler.onnxgraph.shapes.report import explain, show_model

    is_saved = not show and (why is None or output is not None)
    with open_model(model) as file:
        in_place = is_saved and is_same_file(model, output or model)
        try:
            filled = fill_model(file.model, is_only_copy=in_place, tokens=tokens, **options)
        except ShapeConflictError as error:
            _say("error", "red", str(error))
            raise click.exceptions.Exit(1) from None
        if verbose >= 2:
            click.echo("\n".join(report.details(filled.inference)), err=True)
        if verbose >= 1:
            lines = [report.summary(filled.inference), *report.findings(filled.inference)]
            click.echo("\n".join(lines), err=True)
        for warning in filled.warnings:
            _say("warning", "yellow", warning)
        if show:
            click.echo(show_model(file.model))
        if why is not None:
            click.echo(explain(filled.inference, why))
        for sizes, peak in filled.peaks:
            click.echo(report.peak_line(sizes, peak))
        if not is_saved:
            return
        save_as(file, output or model, force=force)
    if tokens:
        fixed = ", ".join(f"{name}={low}" for name, (low, _) in tokens.items())
        if in_place:
            _say(
                "note", "cyan", f"{model} keeps its sizes; `-o FILE` writes a copy fixed at {fixed}"
            )
        else:
            _say("note", "cyan", f"the saved model's inputs are fixed at {fixed}")
    click.echo(f"wrote {output or model} ({report.summary(filled.inference)})")


def _say(level: str, color: str, message: str) -> None:
    click.echo(f"{click.style(level, fg=color, bold=True)}: {message}", err=True)
