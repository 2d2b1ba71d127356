"""Gives the numbers, names and widths of ONNX's element types."""

from __future__ import annotations

from remodeler.onnxgraph.file.protos import TensorProto, helper

UNDEFINED, FLOAT, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL = range(10)
FLOAT16, DOUBLE, UINT32, UINT64 = range(10, 14)

_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items()}
# By NumPy's names. These spare the import of `onnx`.
USUAL = {"float32": FLOAT} | {_NAMES[each]: each for each in (UINT8, INT32, INT64, BOOL, FLOAT16)}


def dtype_name(dtype: int) -> str:
    return _NAMES.get(dtype, "?") if dtype else "?"


def numpy_name(dtype: int) -> str:
    usual = next((name for name, each in USUAL.items() if each == dtype), None)
    return usual or helper.tensor_dtype_to_np_dtype(dtype).name


def _bits(name: str) -> int | None:
    digits = name.lstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ").partition("E")[0]  # FLOAT8E4M3FN has 8
    return int(digits) if digits.isdigit() else {"FLOAT": 32, "DOUBLE": 64, "BOOL": 8}.get(name)


_BITS = {number: _bits(name) for name, number in TensorProto.DataType.items()}


def bits_of(dtype: int) -> int | None:
    """None for strings and unknown types."""
    return _BITS.get(dtype)
