"""Lists where a model keeps its external data. The files themselves are never opened."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.protos import ModelProto, TensorProto
from remodeler.onnxgraph.file.walk import all_tensors


def weight_files(model: ModelProto, path: Path) -> list[Path]:
    """The files that the model at `path` refers to. One outside its folder is refused."""
    owners = {
        entry.value: tensor.name
        for tensor in all_tensors(model)
        if tensor.data_location == TensorProto.EXTERNAL
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for location, name in owners.items():
        if not _stays_inside(location, path):
            raise RemodelerError(
                f"{path}: the data of tensor `{name}` is at `{location}`, "
                "which is outside the model's folder"
            )
    return [path.parent / location for location in owners]


def _stays_inside(location: str, model: Path) -> bool:
    if not isinstance(location, str) or "\0" in location or PureWindowsPath(location).anchor:
        return False
    if os.path.normpath(location.replace("\\", "/")).split(os.sep)[0] == "..":  # noqa: PTH206
        return False
    # Download caches link both the model and its data into one store, so that folder counts too.
    folders = (os.path.realpath(model.parent), Path(os.path.realpath(model)).parent)
    target = Path(os.path.realpath(model.parent / location))
    return any(target.is_relative_to(folder) for folder in folders)
