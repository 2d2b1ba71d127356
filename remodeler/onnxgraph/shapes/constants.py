"""Reads the contents of small stored tensors."""

from __future__ import annotations

import struct
from math import prod

from remodeler.onnxgraph.file import dtypes
from remodeler.onnxgraph.file.protos import TensorProto

_MAX_INTEGERS = 512
_MAX_FLOATS = 32  # scales and bounds; anything longer is a weight

# The struct code of each type, and the field that holds it where `raw_data` does not.
_FORMATS = {
    dtypes.FLOAT: ("f", "float_data"),
    dtypes.DOUBLE: ("d", "double_data"),
    dtypes.FLOAT16: ("e", "int32_data"),
    dtypes.BOOL: ("B", "int32_data"),
    dtypes.INT8: ("b", "int32_data"),
    dtypes.UINT8: ("B", "int32_data"),
    dtypes.INT16: ("h", "int32_data"),
    dtypes.UINT16: ("H", "int32_data"),
    dtypes.INT32: ("i", "int32_data"),
    dtypes.UINT32: ("I", "uint64_data"),
    dtypes.INT64: ("q", "int64_data"),
    dtypes.UINT64: ("Q", "uint64_data"),
}


def decode(proto: TensorProto) -> tuple[int | float, ...] | None:
    """None for a tensor that is large, external, or of a type that no shape is computed from."""
    if proto.data_type not in _FORMATS or proto.data_location == TensorProto.EXTERNAL:
        return None
    code, field = _FORMATS[proto.data_type]
    count = prod(proto.dims[:])
    if not 0 <= count <= (_MAX_FLOATS if code in "fde" else _MAX_INTEGERS):
        return None
    raw = proto.raw_data
    if not raw:
        listed = getattr(proto, field)[:]
        if code != "e":
            return tuple(listed) if len(listed) == count else None
        raw = b"".join((bits & 0xFFFF).to_bytes(2, "little") for bits in listed)
    if len(raw) != count * struct.calcsize(code):
        return None
    return struct.unpack(f"<{count}{code}", raw)


def encode(dtype: int, shape: list[int], numbers: list[int | float]) -> TensorProto:
    code = _FORMATS[dtype][0]
    raw = struct.pack(f"<{len(numbers)}{code}", *numbers)
    return TensorProto(data_type=dtype, dims=shape, raw_data=raw)
