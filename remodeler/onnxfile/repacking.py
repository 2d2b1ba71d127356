"""Copying the external data that a model still uses into one new file, a piece at a time."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

from remodeler.model.errors import RemodelerError
from remodeler.onnxfile.protos import ModelProto, TensorProto
from remodeler.onnxfile.walk import all_tensors
from remodeler.schema.atomic import replacing

_CHUNK = 1 << 20
_ALIGNMENT = 1 << 16  # lets a runtime map a large tensor, on any system


def repack(model: ModelProto, folder: Path, target: Path) -> None:
    """`folder` is where the data lies now. The model's tensors then refer to `target`."""
    tensors = [t for t in all_tensors(model) if t.data_location == TensorProto.EXTERNAL]
    if not tensors:
        return
    moved: dict[tuple[str, ...], tuple[int, int]] = {}  # tied weights share their bytes
    with replacing(target) as stream:
        for tensor in tensors:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            place = tuple(entries.get(key, "") for key in ("location", "offset", "length"))
            if place not in moved:
                moved[place] = _copy(tensor.name, folder / place[0], place[1], place[2], stream)
            del tensor.external_data[:]
            for key, value in zip(
                ("location", "offset", "length"), (target.name, *moved[place]), strict=True
            ):
                tensor.external_data.add(key=key, value=str(value))


def _copy(name: str, path: Path, offset: str, length: str, target: BinaryIO) -> tuple[int, int]:
    try:
        source = path.open("rb")
    except OSError as error:
        raise RemodelerError(
            f"cannot read the data of `{name}` in {path}: {error.strerror}"
        ) from None
    with source:
        available = os.fstat(source.fileno()).st_size
        if not all(text.isdecimal() for text in (offset, length) if text):
            raise RemodelerError(f"the place of `{name}` in {path} is no number")
        start = int(offset or 0)
        size = int(length) if length else available - start
        if size < 0 or start + size > available:
            raise RemodelerError(f"{path} is cut short: it ends before the data of `{name}` does")
        target.write(bytes(-target.tell() % (_ALIGNMENT if size >= _CHUNK else 64)))
        position = target.tell()
        source.seek(start)
        for done in range(0, size, _CHUNK):
            target.write(source.read(min(_CHUNK, size - done)))
    return position, size
