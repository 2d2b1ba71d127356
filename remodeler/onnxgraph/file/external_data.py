"""Finds a model's external data, and copies what it still uses into one new file."""

from __future__ import annotations

import os
from math import prod
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.dtypes import bits_of
from remodeler.onnxgraph.file.protos import ModelProto, TensorProto
from remodeler.onnxgraph.file.walk import all_tensors
from remodeler.schema.atomic import replacing

_CHUNK = 1 << 20
_ALIGNMENT = 1 << 16  # lets a runtime map a large tensor, on any system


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


def repack(model: ModelProto, folder: Path, target: Path) -> None:
    """`folder` is where the data lies now. The model's tensors then refer to `target`."""
    tensors = [t for t in all_tensors(model) if t.data_location == TensorProto.EXTERNAL]
    if not tensors:
        return
    moved: dict[tuple[str, int, int], tuple[int, int]] = {}  # tied weights share their bytes
    with replacing(target) as stream:
        for tensor in tensors:
            place = place_of(tensor, folder)
            if place not in moved:
                moved[place] = _copy(tensor.name, folder / place[0], place[1], place[2], stream)
            refer_to(tensor, target.name, *moved[place])


def refer_to(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    """In place of whatever data it has."""
    for field in tensor.DESCRIPTOR.fields:
        if field.name.endswith("_data"):
            tensor.ClearField(field.name)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def place_of(tensor: TensorProto, folder: Path) -> tuple[str, int, int]:
    """The file, the offset and the length, which follows from the shape where it is left out."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = (entries.get(key, "") for key in ("location", "offset", "length"))
    if not all(text.isdecimal() and len(text) < 20 for text in (offset, length) if text):
        raise RemodelerError(f"the place of `{tensor.name}` in {folder / location} is no number")
    bits = bits_of(tensor.data_type)
    if bits is None or min(tensor.dims, default=0) < 0:
        raise RemodelerError(f"the type or the shape of `{tensor.name}` gives it no size")
    return location, int(offset or 0), int(length or 0) or (prod(tensor.dims) * bits + 7) // 8


def _copy(name: str, path: Path, start: int, size: int, target: BinaryIO) -> tuple[int, int]:
    try:
        source = path.open("rb")
    except OSError as error:
        raise RemodelerError(
            f"cannot read the data of `{name}` in {path}: {error.strerror}"
        ) from None
    with source:
        if start + size > os.fstat(source.fileno()).st_size:
            raise RemodelerError(f"{path} is cut short: it ends before the data of `{name}` does")
        target.write(bytes(-target.tell() % (_ALIGNMENT if size >= _CHUNK else 64)))
        position = target.tell()
        source.seek(start)
        for done in range(0, size, _CHUNK):
            target.write(source.read(min(_CHUNK, size - done)))
    return position, size
