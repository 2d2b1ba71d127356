"""Keeps a module's weights in a file for a while. They stay the same tensors, of equal values."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from remodeler.patches import exclusive_turn
from remodeler.providers.pytorch.weights import named_weights
from remodeler.providers.spill import LEAST_SPILLED, Spill, page_out, release_freed_memory
from remodeler.torch_internals import is_sole_owner

_AT_ONCE = 2**28  # bytes; a checkpoint's own mapped pages come in as they are copied


@contextmanager
def spilled_weights(module: torch.nn.Module, spill: Spill) -> Iterator[None]:
    unique = {id(tensor): tensor for _, tensor in named_weights(module)}
    weights, moved = list(filter(_can_move, unique.values())), list[torch.Tensor]()
    try:
        with exclusive_turn(), suppress(OSError):  # what finds no room stays in memory
            for batch in _batches(weights):
                # A checkpoint stays mapped as long as any of its tensors does.
                mapped = [each for each in batch if not each.untyped_storage().resizable()]
                copies = spill.copies([_bytes_of(tensor).numpy() for tensor in batch])
                for tensor in mapped:
                    page_out(tensor.data_ptr(), tensor.nbytes)
                for tensor, copy in zip(batch, copies, strict=True):
                    tensor.data = torch.from_numpy(copy).view(tensor.dtype).view(tensor.shape)
                    moved.append(tensor)
        yield
    finally:
        release_freed_memory()
        with exclusive_turn():
            for tensor in moved:
                tensor.data = tensor.data.clone()


def _can_move(tensor: torch.Tensor) -> bool:
    """One that shares its memory, with a view or with another process, must go on sharing it."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.device.type == "cpu"
        and tensor.layout == torch.strided
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_complex())
        and not (tensor.is_inference() or tensor.is_shared())  # type: ignore[no-untyped-call]
        and tensor.is_leaf
        and tensor.is_contiguous()
        and tensor.nbytes >= LEAST_SPILLED
        and is_sole_owner(tensor)
    )


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().view(-1).view(torch.uint8)


def _batches(weights: list[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    batch, size = [], 0
    for tensor in weights:
        batch.append(tensor)
        if (size := size + tensor.nbytes) >= _AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch
