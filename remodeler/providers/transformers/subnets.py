"""Divides each kind of model into subnets."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import listing
from remodeler.patches import held_warnings, silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.transformers.agreement import lack
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.generators import causal, encoder_and_decoder
from remodeler.providers.transformers.inputs import takes
from remodeler.providers.transformers.plain import plain
from remodeler.providers.transformers.sources import Division
from remodeler.providers.transformers.towers import (
    dual_encoder,
    is_segmenter,
    modalities_of,
    segmenter,
)
from remodeler.providers.transformers.unsupported import Unsupported
from remodeler.providers.transformers.vision_language import image_token, vision_language

_log = logging.getLogger(__name__)


def subnets_of(checkpoint: Checkpoint) -> dict[str, TorchSource]:
    model, missing, head = checkpoint
    kind = type(model).__name__
    if model.device.type == "meta":
        raise Unsupported(kind, "it is on the meta device, and its inputs are found by running it")
    if head and model.config.is_encoder_decoder:
        raise Unsupported(kind, "its `Pooling` follows an encoder-decoder")
    divide = _division_of(model)
    try:
        with held_warnings(), restored(model), silenced():
            sources, lost = divide(checkpoint)
    except RemodelerError:
        raise
    except Exception as error:
        raise Unsupported(
            kind, f"it fails when called as its kind is ({cause_of(error)})"
        ) from error
    if lost:
        _log.warning("%s is left out: %s", listing(lost), lack(missing))
    return {source.name: source for source in sources}


def _division_of(model: Any) -> Callable[[Checkpoint], Division]:
    if hasattr(model, "generate_speech"):
        raise Unsupported(type(model).__name__, "it generates audio step by step")
    if is_segmenter(model):
        return segmenter
    if not model.can_generate():
        modalities = modalities_of(model)
        return dual_encoder if len(modalities) > 1 and "text" in modalities else plain
    if model.config.is_encoder_decoder:
        return encoder_and_decoder
    if image_token(model) is not None:
        return vision_language
    if takes(model, "pixel_values") or model.main_input_name != "input_ids":
        return plain
    if takes(model, "input_features") or takes(model, "input_values"):
        raise Unsupported(type(model).__name__, "it generates from audio within a text")
    return causal
