"""The arguments that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from remodeler.checking.files import DEFAULT_REGISTRY
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.providers.nemo.options import NemoOptions

MODEL_FORMS = (
    "MODEL is file.py:factory, package.module:factory, a .pt2, .onnx or .nemo file, "
    "a folder of .onnx files, nemo:NAME or hf:NAME."
)

FILE = click.Path(path_type=Path)

subnets = click.option(
    "--subnet", "subnets", metavar="NAME", multiple=True, help="Only this subnet. May be repeated."
)
config = click.option("-c", "--config", type=FILE, metavar="FILE", help="The registry to apply.")
inputs = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE.npy",
    help="A valid value for one of the model's inputs, where a made-up one would not be.",
)
text_or_json = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="How to print the result."
)


def nemo(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags for a NeMo model, and hands them over as one argument, `nemo`."""

    @click.option(
        "--split-joint-decoder", is_flag=True, help="NeMo: decoder and joint, as two subnets."
    )
    @click.option("--skip-preprocessor", is_flag=True, help="NeMo: leave the preprocessor out.")
    @wraps(command)
    def with_options(split_joint_decoder: bool, skip_preprocessor: bool, **others: Any) -> None:
        command(nemo=NemoOptions(split_joint_decoder, skip_preprocessor), **others)

    return with_options


def mention_unused_registry() -> None:
    if DEFAULT_REGISTRY.exists():
        note = f"note: no registry is applied; `-c {DEFAULT_REGISTRY}` would apply the one here"
        click.echo(note, err=True)


def input_files(texts: Iterable[str], names: Collection[str] = ()) -> dict[str, Path]:
    """Both a name and a path may hold `=`, so the model's own names are tried first."""
    files = {}
    for text in texts:
        known = [name for name in names if text.startswith(f"{name}=")]
        name = max(known, key=len, default=text.partition("=")[0])
        if not (name and text[len(name) + 1 :]):
            raise RemodelerError(f"--input takes NAME=FILE.npy, and not {quoted(text)}")
        if name in files:
            raise RemodelerError(f"input {quoted(name)} is given twice")
        files[name] = Path(text[len(name) + 1 :])
    return files


def read_inputs(texts: Collection[str]) -> dict[str, Any]:
    if not texts:
        return {}
    from remodeler.extras import require

    require("onnx", "`--input`")
    from remodeler.ir.runtime.numpy_files import load_array

    return {name: load_array(path, None) for name, path in input_files(texts).items()}
