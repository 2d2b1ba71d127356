"""ONNX's element types, by their numbers."""

from __future__ import annotations

from remodeler.onnxfile.protos import TensorProto

UNDEFINED, FLOAT, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL = range(10)
FLOAT16, DOUBLE, UINT32, UINT64 = range(10, 14)

_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items()}
_BITS = {"float": 32, "double": 64, "bool": 8}


def dtype_name(dtype: int) -> str:
    return _NAMES.get(dtype, "?") if dtype else "?"


def bits_of(dtype: int) -> int | None:
    """The width of one element; None for strings and unknown types."""
    name = dtype_name(dtype)
    digits = name.lstrip("abcdefghijklmnopqrstuvwxyz").partition("e")[0]  # float8e4m3fn has 8
    return int(digits) if digits.isdigit() else _BITS.get(name)
