"""The arguments that several commands share."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import click

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted
from remodeler.providers.options import ArgumentText, ModelOptions, flag_text

_ARG_HELP = "An argument for a factory. May be repeated."

FILE = click.Path(path_type=Path)

subnets = click.option(
    "--subnet", "subnets", metavar="NAME", multiple=True, help="Only this subnet. May be repeated."
)
config = click.option(
    "-c",
    "--config",
    type=FILE,
    metavar="FILE",
    help="The registry to apply, in place of the one that is there.",
)
no_config = click.option(
    "--no-config", is_flag=True, help="Leave the shapes.yaml that is in this folder."
)
inputs = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE.npy",
    help="A valid value for one of the model's inputs, where a made-up one would not be.",
)
dynamic_batch = click.option(
    "--dynamic-batch",
    is_flag=True,
    help="Give an ONNX file a dynamic batch, on every input's axis 0.",
)
text_or_json = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="How to print the result."
)


class ModelCommand(click.Command):
    """Adds `--arg` and the providers' flags, and hands them over as the argument `loading`.

    The providers are imported only for an option that is not the command's own, so that a plain
    `check` stays quick.
    """

    def other_params(self) -> list[click.Parameter]:
        """Those that cost an import. They are made only for a flag that is none of the usual."""
        return []

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        typed = {arg.partition("=")[0] for arg in args if arg.startswith("-")}
        unknown = typed.difference(*(param.opts for param in self.params))
        others = self.other_params() if unknown else []
        flags: dict[str, str] = {}
        if unknown.difference(*(param.opts for param in others)):
            from remodeler.providers.installed import all_flags

            flags = all_flags()
        ctx.meta[__name__] = [
            *others,
            click.Option(["--arg"], multiple=True, metavar="NAME=VALUE", help=_ARG_HELP),
            *(click.Option([flag_text(n)], is_flag=True, help=text) for n, text in flags.items()),
        ]
        rest = super().parse_args(ctx, args)
        given = _arguments(ctx.params.pop("arg", None) or ())
        ctx.params["loading"] = ModelOptions(given, (*filter(ctx.params.pop, flags),))
        return rest

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        own = super().get_params(ctx)
        return [*self.params, *ctx.meta.get(__name__, ()), *own[len(self.params) :]]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from remodeler.providers.installed import model_forms

        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(f"{model_forms()}. {self.epilog or ''}")


def _arguments(texts: Iterable[str]) -> dict[str, ArgumentText]:
    given = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and name.isidentifier()):
            raise RemodelerError(f"--arg takes NAME=VALUE, and not {quoted(text)}")
        if name in given:
            raise RemodelerError(f"--arg {name} is given twice")
        given[name] = ArgumentText(value)
    return given


def refuse(loading: ModelOptions, reason: str) -> None:
    """For where no model is loaded."""
    if loading.shape_the_model:
        raise RemodelerError(f"{loading.words[0]} is for loading a model, and {reason}")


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
