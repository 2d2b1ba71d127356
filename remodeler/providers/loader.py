"""Finds the provider for the MODEL that a user names, and loads the wanted subnets."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from remodeler.model.errors import RemodelerError
from remodeler.model.naming import split_advice
from remodeler.model.registry import Registry
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.providers import installed
from remodeler.providers.factory import call_factory, names_a_factory
from remodeler.providers.options import TRUST, ModelOptions, flag_text
from remodeler.providers.protocol import Provider, Runnable
from remodeler.providers.source_edits import edited
from remodeler.providers.transformers.provider import PREFIX as HUB

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    """The whole model, before any registry. It can be opened many times."""

    name: str
    options: ModelOptions
    provider: Provider
    subnets: Mapping[str, Any]  # of the provider's own type


@dataclass(frozen=True)
class OpenModel:
    loaded: LoadedModel
    subnets: Mapping[str, Any]
    passed_over: tuple[str, ...]  # the model's other subnets

    @property
    def provider(self) -> Provider:
        return self.loaded.provider

    @property
    def files(self) -> list[Path]:
        """Those that the subnets are read from, where they say so."""
        return [file for source in self.subnets.values() for file in getattr(source, "files", ())]

    @cached_property
    def signatures(self) -> list[SubnetSignature]:
        return list(self.provider.discover_signatures(self.subnets, Stage.RAW))

    def edited(self, registry: Registry) -> OpenModel:
        subnets = edited(self.provider, self.subnets, registry)
        is_same = all(subnets[name] is subnet for name, subnet in self.subnets.items())
        return self if is_same else OpenModel(self.loaded, subnets, self.passed_over)


def open_model(
    model: object,
    only: Collection[str] = (),
    inputs: Mapping[str, Any] | None = None,
    options: ModelOptions | None = None,
    registry: Callable[[Collection[str]], Registry] | None = None,
) -> OpenModel:
    """`inputs` take the place of the example's, as `NAME` or `subnet.NAME`.

    `registry` is asked, with the subnets' names, for the `source` blocks to edit them by.
    """
    loaded = model if isinstance(model, LoadedModel) else load_model(model, options)
    provider, subnets = loaded.provider, loaded.subnets
    wanted = chosen(subnets, only)
    others = (name for name in (*getattr(provider, "left_out", ()), *subnets) if name not in wanted)
    narrowed = {name: subnets[name] for name in wanted}
    narrowed = edited(provider, narrowed, registry and registry(wanted))
    return OpenModel(loaded, _with_inputs(narrowed, inputs) if inputs else narrowed, (*others,))


def load_model(model: object, options: ModelOptions | None = None) -> LoadedModel:
    options = options or ModelOptions()
    if isinstance(model, os.PathLike):
        model = os.fspath(model)
    name = model if isinstance(model, str) else type(model).__name__
    providers = list(installed.providers(options.flags, _log.warning))
    if isinstance(model, str):
        _log.info("loading %s", model)
        model = located(model, options.folder)
    if names_a_factory(model) and not any(each.accepts(model) for each in providers):
        model = call_factory(str(model), options.args, options.folder)
    elif options.args:
        raise RemodelerError("--arg is for a factory, as in model.py:build, and this MODEL is none")
    provider = next((each for each in providers if each.accepts(model)), None)
    if provider is None:
        raise RemodelerError(_why_not(model))
    for flag in options.flags:
        if flag != TRUST and flag not in installed.flags_of(provider):
            owner = next(each for each in providers if flag in installed.flags_of(each))
            kind = getattr(owner, "kind", f"a model of {type(owner).__name__}")
            raise RemodelerError(f"{flag_text(flag)} is for {kind}, and this is of another kind")
    return LoadedModel(name, options, provider, provider.load(model))


def located(model: str, folder: Path | None) -> str:
    """The MODEL that a registry in this folder means. A factory is called from there instead."""
    if folder is None:
        return model
    if model.startswith(HUB) and (folder / model.removeprefix(HUB)).is_dir():
        return f"{HUB}{folder / model.removeprefix(HUB)}"
    is_path = ":" not in model or os.path.lexists(folder / model)
    return str(folder / model) if is_path else model


def runnable(name: str, subnet: object) -> Runnable:
    if not isinstance(subnet, Runnable):
        raise RemodelerError(f"the provider of {quoted(name)} gives no way to run it")
    return subnet


def _with_inputs(subnets: Mapping[str, object], inputs: Mapping[str, Any]) -> dict[str, Runnable]:
    import numpy as np

    supplied, known = {}, []
    for name, subnet in subnets.items():
        source = runnable(name, subnet)
        own = [tensor.name for tensor in source.signature.inputs]
        known += [*own, *(f"{name}.{input}" for input in own)]
        given = {
            n: np.asarray(inputs[key]) for n in own for key in (n, f"{name}.{n}") if key in inputs
        }
        supplied[name] = copy.copy(source)
        if given:
            supplied[name].examples = source.examples.with_given(given)
    words = Vocabulary(known, "inputs, by their names in the model,")
    if stray := next((key for key in inputs if key not in words), None):
        raise RemodelerError(
            f"there is no input {quoted(stray)}: {words.advice(words.guess(stray))}"
        )
    return supplied


def chosen(names: Collection[str], only: Collection[str]) -> list[str]:
    """The subnets that `--subnet` leaves, in the model's order.

    A variant's name stands for its subnet, and in a contract, a subnet's for all its variants.
    """
    known, only = (
        Vocabulary(names, "subnets", in_full=True),
        [only] if isinstance(only, str) else only,
    )
    families = {name.partition(".")[0] for name in names}
    only = [n.partition(".")[0] if n.partition(".")[0] in known else n for n in only]
    for name in only:
        if name not in known and name not in families:
            advice = split_advice(name, known) or known.advice(known.guess(name))
            raise RemodelerError(f"the model has no subnet {quoted(name)}: {advice}")
    return [name for name in names if not only or name in only or name.partition(".")[0] in only]


def _why_not(model: object) -> str:
    if not isinstance(model, str):
        return (
            f"no provider knows a {type(model).__name__}: a factory returns an `rm.Subnet`, "
            "a dict of them by name, or `(module, example)`"
        )
    if model.endswith(".py"):
        return f"name the function that builds the model, as in {model}:build"
    if not Path(model).exists():
        return f"there is no file {model}: a {installed.model_forms()}"
    return f"no provider knows {model}: a {installed.model_forms()}"
