"""Compares sequences and maps, each of which comes as the one item of an array of objects."""

from __future__ import annotations

from typing import Any

import numpy as np

from remodeler.verification.comparison import compare, tolerance_for


def container_fault(got: Any, expected: Any, tolerance: float | None) -> str | None:
    if isinstance(expected, dict) and isinstance(got, dict):
        if got.keys() != expected.keys():
            return "has other keys than the source's"
        got, expected = [got[key] for key in expected], list(expected.values())
        # onnxruntime gives a map's float32 values as Python's floats.
        return container_fault(
            np.array(got), np.array(expected), tolerance or tolerance_for(["float32"])
        )
    if isinstance(expected, list) and isinstance(got, list):
        if len(got) != len(expected):
            return f"has {len(got)} items, and the source's {len(expected)}"
        faults = (container_fault(a, b, tolerance) for a, b in zip(got, expected, strict=True))
        return next(filter(None, faults), None)
    if type(got) is not type(expected) or np.shape(got) != np.shape(expected):
        return "holds an item of another kind or shape than the source's"
    if expected is None:  # an optional that is empty
        return None
    return compare(got, expected, tolerance or tolerance_for([expected.dtype.name])).fault
