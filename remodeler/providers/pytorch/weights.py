"""Hashes a module's weights where they lie."""

from __future__ import annotations

import hashlib
from itertools import chain

import torch

from remodeler.schema.hashes import value_hash


def named_weights(module: torch.nn.Module) -> list[tuple[str, torch.Tensor]]:
    return list(chain(module.named_parameters(), module.named_buffers()))


def weights_hash(module: torch.nn.Module) -> str:
    return value_hash([(name, tensor_hash(tensor)) for name, tensor in named_weights(module)])


def tensor_hash(tensor: torch.Tensor) -> str:
    hashed = hashlib.sha256(f"{tensor.dtype} {list(tensor.shape)} {tensor.layout}".encode())
    if not tensor.is_meta and tensor.numel():
        plain = tensor.detach().cpu()
        plain = plain.dequantize() if plain.is_quantized else plain.to_dense()
        flat = plain.resolve_conj().resolve_neg().contiguous().flatten()
        hashed.update(flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy().data)
    return hashed.hexdigest()
