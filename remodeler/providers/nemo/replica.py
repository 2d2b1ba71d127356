"""Copies a NeMo module and sets the copy up for export, so that the user's stays as it is."""

from __future__ import annotations

import copy
import sys
from typing import Any

import torch
from nemo.collections.asr.modules import ConvASREncoder, RNNTDecoder, RNNTJoint
from nemo.collections.asr.parts.preprocessing.features import FilterbankFeatures
from nemo.collections.asr.parts.submodules.jasper import MaskedConv1d, SqueezeExcite
from nemo.collections.asr.parts.submodules.multi_head_attention import (
    RelPositionMultiHeadAttentionLongformer,
)
from nemo.collections.asr.parts.submodules.subsampling import ConvSubsampling

from remodeler.providers.nemo.local_attention import band_of_scores, weighted_by_band
from remodeler.torch_internals import children_of


def replica(module: torch.nn.Module) -> Any:
    """In inference mode. It shares the weights and buffers of `module`, and costs no memory."""
    twin = _shallow_copy(module, {})
    for each in list(twin.modules()):
        each.training = False
        _set_up(each)
    return twin


def _shallow_copy(module: torch.nn.Module, copies: dict[int, torch.nn.Module]) -> torch.nn.Module:
    if id(module) not in copies:
        twin = copies[id(module)] = object.__new__(type(module))
        for name, value in vars(module).items():
            vars(twin)[name] = copy.copy(value) if isinstance(value, dict | list | set) else value
        for name, child in children_of(module).items():
            children_of(twin)[name] = None if child is None else _shallow_copy(child, copies)
    return copies[id(module)]


def _set_up(module: Any) -> None:
    if isinstance(module, FilterbankFeatures):
        module.dither, module.pad_to = 0.0, 0
        vars(module).pop("forward", None)  # NeMo keeps one there that is bound to the original
    elif isinstance(module, RNNTJoint):
        module.log_softmax = False  # which would otherwise depend on the device
        for name in ("_loss", "_wer"):  # for training alone
            children_of(module).pop(name, None)
    elif isinstance(module, RNNTDecoder) and not module.blank_as_pad:
        # NeMo starts from zeros, and a caller has only the blank's id to ask for them with.
        rows = torch.nn.functional.pad(module.prediction["embed"].weight.detach(), (0, 0, 0, 1))
        module.prediction["embed"] = torch.nn.Embedding(
            len(rows), rows.shape[1], _weight=rows
        ).eval()
    elif isinstance(module, ConvSubsampling):
        module.subsampling_conv_chunking_factor = 1  # more splits every batch, in a Python loop
        # So does a batch too large for CUDA's indices. This count only sets that limit.
        module._conv_channels = 2.0**-64
    elif isinstance(module, RelPositionMultiHeadAttentionLongformer):
        module.sliding_chunks_matmul_qk = band_of_scores
        module.sliding_chunks_matmul_pv = weighted_by_band
    elif isinstance(module, ConvASREncoder):
        module.max_audio_length = sys.maxsize
    elif isinstance(module, MaskedConv1d | SqueezeExcite):
        table = "lens" if isinstance(module, MaskedConv1d) else "seq_range"
        for name in (table, "max_len"):
            module._buffers.pop(name, None)
        vars(module).update({table: _Positions(), "max_len": sys.maxsize})


class _Positions:
    """Stands for the table of 0, 1, 2... from which NeMo's convolutions cut their padding masks.

    NeMo grows that table on demand, which a trace cannot, and so its own export drops the masks.
    """

    def __init__(self, device: torch.device | None = None) -> None:
        self.device = device

    def to(self, device: torch.device) -> _Positions:
        return _Positions(device)

    def __getitem__(self, first: slice) -> torch.Tensor:
        return torch.arange(first.stop, device=self.device)
