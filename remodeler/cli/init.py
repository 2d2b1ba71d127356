"""`remodeler init`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from remodeler.checking import locks as locking
from remodeler.checking.files import DEFAULT_REGISTRY
from remodeler.checking.plans import PendingPlan
from remodeler.cli import options
from remodeler.cli.progress import progress
from remodeler.model.errors import RemodelerError
from remodeler.providers.factory import names_a_factory
from remodeler.providers.loader import open_model
from remodeler.providers.options import ModelOptions
from remodeler.providers.transformers.provider import PREFIX
from remodeler.schema.atomic import write_text
from remodeler.schema.tree import Text, plain_value
from remodeler.targets.table import FORMATS


@click.command(cls=options.ModelCommand)
@click.argument("model")
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    metavar="FILE",
    default=DEFAULT_REGISTRY,
    show_default=True,
    help="The registry to write.",
)
@click.option(
    "--to",
    type=click.Choice(list(FORMATS)),
    multiple=True,
    default=["onnx"],
    show_default=True,
    help="A format for `build` to write. May be repeated.",
)
@click.option(
    "--recipe",
    is_flag=True,
    help="Write in the model's own preprocessing, labels and decoding, and not as comments.",
)
@options.subnets
@options.dynamic_batch
def command(
    model: str,
    output: Path,
    to: tuple[str, ...],
    recipe: bool,
    subnets: tuple[str, ...],
    loading: ModelOptions,
    dynamic_batch: bool,
) -> None:
    """Write a starter registry, with its lock and its editor schema.

    A registry that was edited is never overwritten.
    """
    locking.require_registry_name(output)
    with progress():
        pending = PendingPlan(None, dynamic_batch=dynamic_batch)
        opened = open_model(model, subnets, options=loading, registry=pending.registry_for)
        signatures = locking.signatures_to_lock(output, opened.signatures, opened.passed_over)
        known = {name: getattr(s, "recipe", {}) for name, s in opened.subnets.items()}
    if recipe and not any(known.values()):
        raise RemodelerError(
            f"no recipe is known for {model}, so nothing was written: there is one for a Hugging "
            "Face model with an image processor or labels, and for a YOLO's ONNX file"
        )
    recipes, label_files = locking.with_label_files(output, known)
    if locking.is_edited(output, signatures, recipes):
        named = " ".join([model, *loading.words])
        raise RemodelerError(
            f"{output} exists and was edited, so nothing was written: refresh its lock with "
            f"`remodeler lock {named} -c {output}`, or name another file with -o"
        )
    build = _build_block(model, loading, output.parent)
    only = {"subnets": list(subnets)} if subnets else {}
    build["targets"] = {name: {"to": name, **only} for name in to}
    write_text(output, locking.starter_for(output, signatures, recipes, build, recipe))
    for path, text in label_files.items():
        write_text(path, text)
    for path in (output, *locking.write_lock(output, signatures), *label_files):
        click.echo(f"wrote {path}")
    for block in known.values() if recipe else ():
        for name, keys in block.get("inputs", {}).items():
            if keys.keys().isdisjoint(["resize", "constant"]):
                note = f"note: no `resize` does what the model expects, so callers resize `{name}`"
                click.echo(note, err=True)
    click.echo(f"next: edit {output}, then run `remodeler check {output}` and `build`", err=True)


def _build_block(model: str, loading: ModelOptions, folder: Path) -> dict[str, object]:
    """A path in the registry is relative to its folder."""
    prefix = PREFIX if model.startswith(PREFIX) else ""
    place, factory = model.removeprefix(prefix), ""
    if names_a_factory(place) and not os.path.lexists(place):
        place, factory = place[: place.rindex(":")], place[place.rindex(":") :]
    is_path = place.endswith(".py") if factory else os.path.lexists(place)
    if is_path:
        place = Path(os.path.relpath(place, folder.resolve())).as_posix()
    args = {name: plain_value(Text(text)) for name, text in loading.args.items()}
    block = {"model": f"{prefix}{place}{factory}", "args": args, "flags": list(loading.flags)}
    return {name: value for name, value in block.items() if value}
