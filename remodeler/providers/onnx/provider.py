"""The provider for ONNX files. It needs no torch, and imports onnx only once it has a file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remodeler.extras import require
from remodeler.model.errors import RemodelerError
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import quoted
from remodeler.providers.base import SourceProvider
from remodeler.providers.source_edits import InnerTensor

if TYPE_CHECKING:
    from remodeler.providers.onnx.remodeled import RemodeledGraph  # noqa: F401
    from remodeler.providers.onnx.source import OnnxSource


class OnnxProvider(SourceProvider["RemodeledGraph"]):
    """Takes an `.onnx` file, which is named `model`; a folder of them, named by their stems; or a
    dict of files by name.
    """

    forms = ("a folder of .onnx files", "an .onnx file")

    def accepts(self, model: Any) -> bool:
        if isinstance(model, Mapping):
            return bool(model) and all(map(_is_one_file, model.values()))
        return _is_one_file(model) or (
            isinstance(model, str | os.PathLike) and bool(_files_in(model))
        )

    def load(self, model: Any) -> dict[str, OnnxSource]:
        require("onnx", "an ONNX model")
        from remodeler.providers.onnx.source import OnnxSource

        if not OnnxProvider.accepts(self, model):  # a subclass hands over what its format holds
            given = model if isinstance(model, str | os.PathLike) else f"a {type(model).__name__}"
            raise RemodelerError(f"{given} is no `.onnx` file, nor a folder that holds one")
        if not isinstance(model, Mapping):
            model = _by_stem(_files_in(model)) or {"model": model}
        return {
            name: file
            if isinstance(file, OnnxSource) and file.name == name
            else OnnxSource(name, Path(file))
            for name, file in model.items()
        }

    def edited(self, subnet: OnnxSource, edits: SourceEdits) -> OnnxSource:
        from remodeler.providers.onnx.edited import EditedSource

        if edits.position_ids:
            raise RemodelerError(
                f"`source.position_ids` is for a Hugging Face decoder, and {quoted(subnet.name)} "
                "is an ONNX file: export it from its checkpoint with that key"
            )
        return EditedSource(subnet.name, subnet.path, edits)

    def inner_tensors(self, subnet: OnnxSource) -> Iterable[InnerTensor]:
        return subnet.inner_tensors()


def _is_one_file(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx"


def _files_in(folder: str | os.PathLike[str]) -> list[Path]:
    try:
        found = sorted(Path(folder).iterdir())
    except (OSError, ValueError):
        return []
    return [file for file in found if _is_one_file(file) and not file.name.startswith(".")]


def _by_stem(files: list[Path]) -> dict[str, Path]:
    """A subnet's name holds no dot, so `encoder.int8.onnx` is `encoder_int8`."""
    named: dict[str, Path] = {}
    for file in files:
        if named.setdefault(name := file.stem.replace(".", "_"), file) != file:
            raise RemodelerError(
                f"{named[name]} and {file} would both be the subnet {quoted(name)}"
            )
    return named
