"""How much room an element of each of ONNX's types takes."""

from __future__ import annotations

from remodeler.onnxgraph.file.protos import TensorProto


def _bits(name: str) -> int | None:
    digits = name.lstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ").partition("E")[0]  # FLOAT8E4M3FN has 8
    return int(digits) if digits.isdigit() else {"FLOAT": 32, "DOUBLE": 64, "BOOL": 8}.get(name)


_BITS = {number: _bits(name) for name, number in TensorProto.DataType.items()}


def bits_of(dtype: int) -> int | None:
    """None for strings and unknown types."""
    return _BITS.get(dtype)
