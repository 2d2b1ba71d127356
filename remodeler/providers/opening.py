"""From what a user names to the provider that knows it, and the subnets that are wanted."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.naming import split_advice
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.providers.factory import call_factory, names_a_factory
from remodeler.providers.nemo.options import NemoOptions
from remodeler.providers.nemo.provider import PREPROCESSOR, NemoProvider
from remodeler.providers.onnx.provider import OnnxProvider
from remodeler.providers.protocol import Provider
from remodeler.providers.pytorch.provider import TorchProvider
from remodeler.providers.transformers.provider import TransformersProvider

ENTRY_POINT = "remodeler.providers"
_FORMS = (
    "a MODEL is `file.py:factory`, `package.module:factory`, a `.pt2`, `.onnx` or `.nemo` file, "
    "a folder of `.onnx` files, `nemo:NAME` or `hf:NAME`"
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenModel:
    provider: Provider
    subnets: Mapping[str, Any]
    passed_over: tuple[str, ...]  # the model's other subnets

    @property
    def files(self) -> list[Path]:
        """Those that the subnets are read from, where they say so."""
        return [file for source in self.subnets.values() for file in getattr(source, "files", ())]

    @cached_property
    def signatures(self) -> list[SubnetSignature]:
        return list(self.provider.discover_signatures(self.subnets, Stage.RAW))


def open_model(
    model: Any,
    only: Collection[str] = (),
    inputs: Mapping[str, Any] | None = None,
    nemo: NemoOptions | None = None,
) -> OpenModel:
    """`inputs` take the place of the example's, as `NAME` or `subnet.NAME`."""
    nemo = nemo or NemoOptions()
    if isinstance(model, os.PathLike):
        model = os.fspath(model)
    providers = list(_providers(nemo))
    if isinstance(model, str):
        _log.info("loading %s", model)
        if names_a_factory(model) and not any(each.accepts(model) for each in providers):
            model = call_factory(model)
    provider = next((each for each in providers if each.accepts(model)), None)
    if provider is None:
        raise RemodelerError(_why_not(model))
    if not isinstance(provider, NemoProvider):
        nemo.refuse("this model is of another kind")
    subnets = provider.load(model)
    wanted = chosen(subnets, only)
    skipped = [PREPROCESSOR] if nemo.skip_preprocessor else []
    others = tuple(name for name in (*skipped, *subnets) if name not in wanted)
    narrowed = {name: subnets[name] for name in wanted}
    return OpenModel(provider, _with_inputs(narrowed, inputs) if inputs else narrowed, others)


def _with_inputs(subnets: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    import numpy as np

    supplied, known = {}, []
    for name, source in subnets.items():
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
    """The subnets that `--subnet` leaves, in the model's order."""
    known, only = Vocabulary(names, "subnets"), [only] if isinstance(only, str) else only
    for name in only:
        if name not in known:
            advice = split_advice(name, known) or known.advice(known.guess(name))
            raise RemodelerError(f"the model has no subnet {quoted(name)}: {advice}")
    return [name for name in names if not only or name in only]


def _providers(nemo: NemoOptions) -> Iterator[Provider]:
    """Other packages' come first, since their models are often PyTorch modules too."""
    for entry in entry_points(group=ENTRY_POINT):
        try:
            provider = entry.load()()
        except Exception as error:
            _log.warning(
                "the provider %s could not be loaded: %s", quoted(entry.name), cause_of(error)
            )
            continue
        if isinstance(provider, Provider):
            yield provider
        else:
            _log.warning("the provider %s lacks a method of `Provider`", quoted(entry.name))
    yield TransformersProvider()
    yield NemoProvider(*nemo)
    yield OnnxProvider()
    yield TorchProvider()


def _why_not(model: Any) -> str:
    if not isinstance(model, str):
        return (
            f"no provider knows a {type(model).__name__}: a factory returns an `rm.Subnet`, "
            "a dict of them by name, or `(module, example)`"
        )
    if model.endswith(".py"):
        return f"name the function that builds the model, as in {model}:build"
    if not Path(model).exists():
        return f"there is no file {model}: {_FORMS}"
    return f"no provider knows {model}: {_FORMS}"
