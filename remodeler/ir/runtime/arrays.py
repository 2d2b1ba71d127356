"""Converts between NumPy and torch, sharing memory where it can."""

from __future__ import annotations

import numpy as np
import torch

from remodeler.ir.dtypes import numpy_dtype
from remodeler.ir.graph import Array


def to_torch(array: Array) -> torch.Tensor:
    array = np.require(array, numpy_dtype(array.dtype.name), ["C", "ALIGNED", "WRITEABLE"])
    if min(array.strides, default=0) < 0:  # flipped along an axis of 1, it counts as contiguous
        array = array.copy()
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
    return tensor.numpy()
