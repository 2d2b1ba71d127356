"""Converts tensors and dtypes between torch and NumPy."""

from __future__ import annotations

import numpy as np
import torch

from remodeler.appliers.examples import Array
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted

META = torch.device("meta")


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def require_dense(side: str, name: str, tensor: torch.Tensor) -> None:
    if tensor.is_nested or tensor.is_quantized or tensor.layout != torch.strided:
        kind = "nested" if tensor.is_nested else "quantized" if tensor.is_quantized else "sparse"
        raise RemodelerError(
            f"{side} {quoted(name)} is a {kind} tensor, and a boundary holds plain ones only: "
            "convert it inside `forward`"
        )


def to_array(tensor: torch.Tensor, *, copy: bool = True) -> Array:
    """The values. A meta tensor has none, and gives zeros that take no memory."""
    dtype = np.dtype(dtype_name(tensor.dtype))
    if tensor.is_meta:
        return np.broadcast_to(np.zeros((), dtype), tuple(tensor.shape))
    if dtype.kind not in "biufc" or dtype.isbuiltin != 1:  # torch and NumPy share no such type
        tensor = tensor.float()
    return tensor.numpy(force=True).astype(dtype, copy=copy)


def to_tensor(array: Array, device: torch.device) -> torch.Tensor:
    """A copy, since a model may change its inputs in place."""
    dtype = torch_dtype(array.dtype.name)
    if device.type == "meta":
        return torch.empty(array.shape, dtype=dtype, device=device)
    shared = array.dtype if array.dtype.isbuiltin == 1 else np.dtype(np.float32)
    return torch.from_numpy(np.array(array, shared, order="C")).to(device, dtype)
