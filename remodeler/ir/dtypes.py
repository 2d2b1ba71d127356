"""The element types of the IR, by NumPy's names."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from remodeler.model.dtypes import CASTABLE, FLOATS

DTYPES = CASTABLE
# These may be stored, moved and cast, but few runtimes compute with them.
STORAGE_ONLY = frozenset({"uint16", "uint32", "uint64"})


def is_float(dtype: str) -> bool:
    return dtype in FLOATS


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
