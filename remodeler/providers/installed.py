"""The table of providers. Each row is a class, which declares its own forms and flags."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import entry_points

from remodeler.model.errors import cause_of
from remodeler.model.spelling import quoted
from remodeler.providers.nemo.provider import NemoProvider
from remodeler.providers.onnx.provider import OnnxProvider
from remodeler.providers.protocol import Provider
from remodeler.providers.pytorch.provider import TorchProvider
from remodeler.providers.transformers.provider import TransformersProvider

ENTRY_POINT = "remodeler.providers"
BUILT_IN = (TransformersProvider, NemoProvider, OnnxProvider, TorchProvider)


def providers(
    flags: tuple[str, ...] = (), warn: Callable[[str], object] = lambda _: None
) -> Iterator[Provider]:
    """Other packages' come first, since their models are often PyTorch modules too."""

    def made(kind: Callable[..., Provider]) -> Provider:
        return kind(**{name: True for name in flags if name in flags_of(kind)})

    for entry in entry_points(group=ENTRY_POINT):
        try:
            provider: object = made(entry.load())
        except Exception as error:
            warn(f"the provider {quoted(entry.name)} could not be loaded: {cause_of(error)}")
            continue
        if isinstance(provider, Provider):
            yield provider
        else:
            warn(f"the provider {quoted(entry.name)} lacks a method of `Provider`")
    yield from map(made, BUILT_IN)


def flags_of(provider: object) -> Mapping[str, str]:
    return getattr(provider, "flags", {})


def all_flags() -> dict[str, str]:
    """The help of each, by its name."""
    return {name: help for each in providers() for name, help in flags_of(each).items()}


def model_forms() -> str:
    own = [form for each in providers() for form in getattr(each, "forms", ())]
    *most, last = dict.fromkeys(["file.py:factory", "package.module:factory", *reversed(own)])
    return f"MODEL is {', '.join(most)} or {last}"
