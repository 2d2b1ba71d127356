"""The provider for PyTorch. It imports torch only once it has a model to load."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from remodeler.extras import require
from remodeler.model.errors import RemodelerError
from remodeler.model.fields import read_subnet_name
from remodeler.model.provider_flags import TORCH_FLAGS
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import quoted
from remodeler.providers.base import SourceProvider
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.source_edits import InnerTensor

if TYPE_CHECKING:
    from remodeler.appliers.pytorch.module import RemodeledModule  # noqa: F401
    from remodeler.providers.pytorch.source import TorchSource


class TorchProvider(SourceProvider["RemodeledModule"]):
    """Takes a `Subnet`, `(module, example)`, a module with `input_example()`, an exported program
    or a `.pt2` file, which are all named `model`; or a dict of such by name.
    """

    forms: ClassVar[tuple[str, ...]] = ("a .pt2 file",)
    flags: ClassVar[Mapping[str, str]] = TORCH_FLAGS
    trust = False  # for a subclass with a constructor of its own

    def __init__(self, *, trust: bool = False) -> None:
        self.trust = trust

    def accepts(self, model: Any) -> bool:
        if isinstance(model, Mapping):
            return any(map(_is_one_subnet, model.values()))
        return _is_one_subnet(model)

    def load(self, model: Any) -> dict[str, TorchSource]:
        """What it returns remembers its signatures: pass that on, to discover them only once."""
        require("torch", "a PyTorch model")
        named = model if isinstance(model, Mapping) else {"model": model}
        return {name: _source(name, subnet, self.trust) for name, subnet in named.items()}

    def edited(self, subnet: TorchSource, edits: SourceEdits) -> TorchSource:
        from remodeler.providers.pytorch.lifted_state import LiftedSource
        from remodeler.providers.pytorch.submodules import TappedSource, unedited

        plain = unedited(subnet).positioned(edits.position_ids)
        others = edits.model_copy(update={"state": (), "position_ids": False}).or_none()
        inner = plain
        if others:
            inner = TappedSource(plain, others)
            inner.edits = edits
        return LiftedSource(plain, inner, edits) if edits.state else inner

    def inner_tensors(self, subnet: TorchSource) -> Iterable[InnerTensor]:
        from remodeler.providers.pytorch.submodules import inner_tensors, unedited

        return inner_tensors(unedited(subnet))


def _is_one_subnet(model: Any) -> bool:
    if isinstance(model, str | os.PathLike):
        return Path(model).suffix.lower() == ".pt2"
    torch = sys.modules.get("torch")  # where it was never imported, nothing is a module
    if torch is None:
        return False
    from remodeler.providers.pytorch.source import TorchSource

    if isinstance(model, tuple) and len(model) == 2:
        return isinstance(model[0], torch.nn.Module)
    return isinstance(model, Subnet | TorchSource | torch.nn.Module | torch.export.ExportedProgram)


def _source(name: str, model: Any, trust: bool) -> TorchSource:
    import torch

    from remodeler.providers.pytorch.programs import load_program, program_source
    from remodeler.providers.pytorch.source import TorchSource

    try:
        read_subnet_name(name)
    except ValueError as error:
        raise RemodelerError(str(error)) from None
    if not isinstance(name, str):
        raise RemodelerError(f"a subnet's name is a string, and {name!r} is none")
    if not _is_one_subnet(model):
        raise RemodelerError(
            f"subnet {quoted(name)} is a {type(model).__name__}, where an `rm.Subnet`, or an "
            "instance of `nn.Module` and its example, is expected"
        )
    if isinstance(model, TorchSource):
        return model if model.name == name else TorchSource(name, model.subnet, model.declared)
    if isinstance(model, str | os.PathLike):
        model = load_program(Path(model), trust=trust)
    if isinstance(model, torch.export.ExportedProgram):
        return program_source(name, model)
    if isinstance(model, torch.nn.Module):
        example = getattr(model, "input_example", getattr(model, "example_input_array", None))
        if example is None:
            raise RemodelerError(
                f"subnet {quoted(name)} is a bare module, and needs an example: "
                "return `(module, example)` or `rm.Subnet(module, example=...)`"
            )
        model = (model, example() if callable(example) else example)
    return TorchSource(name, Subnet(*model) if isinstance(model, tuple) else model)
