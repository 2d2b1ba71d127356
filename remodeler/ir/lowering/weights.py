"""Reads ONNX's stored tensors as arrays. Large ones are mapped, and never copied."""

from __future__ import annotations

import mmap
from math import prod
from pathlib import Path

import numpy as np

from remodeler.ir.dtypes import DTYPES, numpy_dtype
from remodeler.ir.graph import Array
from remodeler.ir.lowering.errors import Unsupported
from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file import wire
from remodeler.onnxgraph.file.dtypes import dtype_name
from remodeler.onnxgraph.file.file import OnnxFile
from remodeler.onnxgraph.file.protos import TensorProto

_RENAMED = {"float": "float32", "double": "float64"}
_LISTS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_FIXED_WIDTH_FIELDS = (4, 9, 10)  # float_data, raw_data and double_data hold the same bytes


def dtype_of(element_type: int) -> str:
    name = _RENAMED.get(dtype_name(element_type), dtype_name(element_type))
    if name not in DTYPES:
        raise Unsupported(f"the IR has no type {name}")
    return name


class Weights:
    def __init__(self, file: OnnxFile) -> None:
        self._file = file
        self._maps: dict[Path, memoryview] = {}

    def array(self, proto: TensorProto) -> Array:
        dtype = dtype_of(proto.data_type)
        try:
            flat = self._elements(proto, dtype)
            if flat.size == prod(proto.dims):
                return flat.reshape(tuple(proto.dims))
        except (ValueError, KeyError):
            pass
        raise RemodelerError(
            f"{self._file.path}: the data of tensor `{proto.name}` does not fill its shape"
        )

    def _elements(self, proto: TensorProto, dtype: str) -> Array:
        if proto.data_location == TensorProto.EXTERNAL:
            entries = {entry.key: entry.value for entry in proto.external_data}
            mapped = self._mapped(self._file.path.parent / entries["location"])
            offset = int(entries.get("offset", 0))
            return np.frombuffer(mapped, numpy_dtype(dtype), prod(proto.dims), offset)
        if span := self._file.span_of(proto):
            mapped = self._mapped(self._file.path)[span.offset : span.offset + span.size]
            field = next(wire.fields(bytes(mapped[:32]), 0, span.size))
            if field.number in _FIXED_WIDTH_FIELDS:
                return np.frombuffer(mapped[field.body :], numpy_dtype(dtype))
            proto = TensorProto.FromString(bytes(mapped))
        if proto.raw_data:
            return np.frombuffer(proto.raw_data, numpy_dtype(dtype))
        listed = getattr(proto, _LISTS.get(dtype, "int32_data"))[:]
        if dtype in ("float16", "bfloat16"):
            return np.array(listed, np.int32).astype(np.uint16).view(numpy_dtype(dtype))
        return np.array(listed, numpy_dtype(dtype))

    def _mapped(self, path: Path) -> memoryview:
        if path not in self._maps:
            try:
                with path.open("rb") as stream:
                    mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            except OSError as error:
                raise RemodelerError(f"cannot read the weights {path}: {error.strerror}") from None
            self._maps[path] = memoryview(mapped)
        return self._maps[path]
