"""Divides each kind of model into subnets."""

from __future__ import annotations

import logging
from functools import partial

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import listing
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.agreement import lack, sound_outputs
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.generators import Division, causal, encoder_and_decoder
from remodeler.providers.transformers.inputs import (
    find_layout,
)
from remodeler.providers.transformers.modules import (
    Embedder,
    Plain,
)
from remodeler.providers.transformers.preprocessing import PreprocessedSource
from remodeler.providers.transformers.side_inputs import side_inputs, widened
from remodeler.providers.transformers.twins import with_traceable_experts
from remodeler.providers.transformers.unsupported import Unsupported

_log = logging.getLogger(__name__)


def subnets_of(checkpoint: Checkpoint) -> dict[str, TorchSource]:
    model, missing, head = checkpoint
    kind = type(model).__name__
    if model.device.type == "meta":
        raise Unsupported(kind, "it is on the meta device, and its inputs are found by running it")
    is_text, divide = model.main_input_name == "input_ids", _plain
    if head and model.config.is_encoder_decoder:
        raise Unsupported(kind, "its `Pooling` follows an encoder-decoder")
    if model.can_generate() and model.config.is_encoder_decoder:
        divide = encoder_and_decoder
    elif is_text and model.config.get_text_config() is not model.config:
        raise Unsupported(kind, "it takes more than text")
    elif is_text and model.can_generate():
        divide = causal
    try:
        with restored(model), silenced():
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


def _plain(checkpoint: Checkpoint) -> Division:
    model, missing, head = checkpoint
    traceable = with_traceable_experts(model)
    giving = partial(Embedder, traceable, head) if head else partial(Plain, traceable)
    whole = giving()
    layout = find_layout(model, lambda inputs: whole(**inputs))
    more = side_inputs(model, layout.shapes)
    layout = widened(model, layout, more, lambda inputs: whole(**inputs))
    example = layout.example(model)
    outputs = whole(**example)
    sound = sound_outputs(outputs, missing)
    subnet = Subnet(giving(sound), example, layout.axes, sound)
    source = PreprocessedSource("model", subnet, Declared(layout.ranges), model)
    return [source], [name for name in outputs if name not in sound]
