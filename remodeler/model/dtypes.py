"""Gives the ranges and precisions of dtypes without NumPy."""

from __future__ import annotations

from math import isinf

INTEGER_RANGES = {
    "bool": (0, 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
# The bits of precision, and the greatest finite value.
FLOATS = {
    "float16": (11, 65504.0),
    "bfloat16": (8, 3.3895313892515355e38),
    "float32": (24, 3.4028234663852886e38),
    "float64": (53, 1.7976931348623157e308),
}
CASTABLE = (*FLOATS, *INTEGER_RANGES)


def is_container(dtype: str) -> bool:
    """An ONNX sequence, map or optional, as in `sequence_float32`. Its shape is empty."""
    return dtype.startswith(("sequence_", "map_", "optional_"))


def holds(dtype: str, number: float) -> bool:
    """Whether the dtype takes the number with no more loss than a float's rounding."""
    if dtype in INTEGER_RANGES:
        low, high = INTEGER_RANGES[dtype]
        return low <= number <= high and number == int(number)
    return dtype not in FLOATS or abs(number) <= FLOATS[dtype][1] or isinf(number)


def counts_to(dtype: str) -> int:
    """How far the dtype counts exactly."""
    return (
        int(2 ** FLOATS[dtype][0]) if dtype in FLOATS else INTEGER_RANGES.get(dtype, (0, 2**63))[1]
    )


def greatest_count(dtype: str) -> int | None:
    """The same for a narrow dtype; None for one that no real size outgrows."""
    count = counts_to(dtype)
    return count if count < 2**24 else None
