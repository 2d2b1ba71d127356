"""ONNX's element types, by their numbers."""

from __future__ import annotations

from remodeler.onnxfile.protos import TensorProto

UNDEFINED, FLOAT, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL = range(10)
FLOAT16, DOUBLE, UINT32, UINT64 = range(10, 14)

_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items()}


def dtype_name(dtype: int) -> str:
    return _NAMES.get(dtype, "?") if dtype else "?"
