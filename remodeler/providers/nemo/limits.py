"""Reads from an encoder's configuration how many frames it takes."""

from __future__ import annotations

from typing import Any

import torch
from nemo.collections.asr.modules import ConformerEncoder

from remodeler.model.sizes import SymbolRange
from remodeler.providers.pytorch.runnable import Declared

TIME = "AUDIO_SIGNAL__TIME"

# What the registries in use for these checkpoints assert. A tighter derived limit wins.
_KNOWN_LIMITS = {
    "nvidia/nemotron-speech-streaming-en-0.6b": 39993,
    "nvidia/parakeet-tdt-0.6b-v3": 39993,
}


def is_streaming(encoder: Any) -> bool:
    """Whether it was built to run chunk by chunk, or its owner has asked NeMo for the caches."""
    if not isinstance(encoder, ConformerEncoder):
        return False
    return bool(encoder.export_cache_support) or (
        encoder.self_attention_model != "rel_pos_local_attn"
        and min(encoder.att_context_size) >= 0
        and encoder.conv_context_size[1] == 0
        and encoder.reduction_position is None
    )


def chunk_range(encoder: Any) -> SymbolRange:
    """A step takes some frames from before its chunk, and drops what is past the chunk's end."""
    settings = encoder.streaming_cfg
    before, chunk = (
        size if isinstance(size, int) else size[-1]  # a list sets the first step apart
        for size in (settings.pre_encode_cache_size, settings.chunk_size)
    )
    return SymbolRange(min=before + 1, max=before + chunk, default=before + chunk)


def declared_limits(encoder: Any, checkpoint: str | None, streams: bool) -> Declared:
    """The range stays in the contract where a registry replaces the extensions."""
    sizes = chunk_range(encoder) if streams else SymbolRange()
    limits = (sizes.max, table_limit(encoder), _KNOWN_LIMITS.get(checkpoint or ""))
    most = min(filter(None, limits), default=None)
    if most is None:
        return Declared()
    return Declared(
        {TIME: sizes.model_copy(update={"max": most})}, [f"tract_assert {TIME}<={most}"]
    )


def table_limit(encoder: Any) -> int | None:
    """Local attention sizes its positional table by its window, and convolutions have none."""
    if not isinstance(encoder, ConformerEncoder):
        return None
    if encoder.self_attention_model == "rel_pos_local_attn":
        return None
    factor = 1 if isinstance(encoder.pre_encode, torch.nn.Linear) else encoder.subsampling_factor
    return int((encoder.pos_emb_max_len - 1) * factor + 1)
