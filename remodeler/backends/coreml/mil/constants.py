"""Reads the types and the constant values of a saved program."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.libmilstoragepython import _BlobStorageReader

WEIGHTS = "Data/com.apple.CoreML/weights"

_BLOB_TYPES = {"float32": "float", "float16": "fp16"}  # the others go by their own names
_PLAIN_TYPES = frozenset(
    "bool string float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32".split()  # noqa: SIM905
)


def dtype_of(declared: Any) -> str | None:
    """None for what is no tensor, such as a list."""
    if not declared.HasField("tensorType"):
        return None
    return str(ct.proto.MIL_pb2.DataType.Name(declared.tensorType.dataType).lower())


def is_readable(value: Any) -> bool:
    return dtype_of(value.type) in _PLAIN_TYPES


def blob_type(value: Any) -> str:
    """As the names of the methods that read and write a weight file spell it."""
    dtype = dtype_of(value.type) or ""
    return _BLOB_TYPES.get(dtype, dtype)


def read_blob(value: Any, folder: Path) -> Any:
    # A reader maps its file, and one that lived on would come to hold all of it.
    reader = _BlobStorageReader(str(folder / value.blobFileValue.fileName.rpartition("/")[2]))
    return getattr(reader, f"read_{blob_type(value)}_data")(value.blobFileValue.offset)


def read_value(value: Any, folder: Path) -> Any:
    """An array or a string. `folder` holds the weight files."""
    dtype = dtype_of(value.type) or ""
    shape = [dim.constant.size for dim in value.type.tensorType.dimensions]
    if value.HasField("blobFileValue"):
        return np.array(read_blob(value, folder)).view(dtype).reshape(shape)
    kind = value.immediateValue.tensor.WhichOneof("value")
    items: Any = getattr(value.immediateValue.tensor, kind).values if kind else []
    if dtype == "string":
        return items[0]
    array = np.frombuffer(items, dtype) if kind == "bytes" else np.array(list(items), dtype)
    return array.reshape(shape)
