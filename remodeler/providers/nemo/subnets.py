"""Divides each kind of NeMo model into subnets, under the names that existing registries use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from nemo.collections.asr import models
from nemo.collections.asr import modules as asr

from remodeler.providers.nemo import modules
from remodeler.providers.nemo.examples import BATCH, Inputs, axes_of
from remodeler.providers.nemo.limits import (
    TIME,
    chunk_range,
    declared_limits,
    is_streaming,
    table_limit,
)
from remodeler.providers.nemo.support import require_supported
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet

Named = Iterator[tuple[str, Subnet]]

_FRAMES = 100
_ENCODED_FRAMES = 7
_CACHES = ("cache_last_channel_next", "cache_last_time_next", "cache_last_channel_next_len")


def sources_of(
    model: Any, checkpoint: str | None, *, split: bool, preprocess: bool, offline: bool
) -> dict[str, TorchSource]:
    streams = is_streaming(model.encoder) and not offline
    require_supported(model, preprocess, streams)
    declared = {"encoder": declared_limits(model.encoder, checkpoint, streams)}
    return {
        name: TorchSource(name, subnet, declared.get(name))
        for name, subnet in _subnets(model, split, preprocess, streams)
    }


def _subnets(model: Any, split: bool, preprocess: bool, streams: bool) -> Named:
    inputs = Inputs(next(model.encoder.parameters()))
    if preprocess:
        part = modules.Preprocessor(model.preprocessor)
        yield "preprocessor", _subnet(part, inputs.audio(), "processed_signal", "processed_length")
    yield "encoder", _encoder(model, inputs, streams)
    encoded = inputs.floats(BATCH, model.encoder._feat_out, _ENCODED_FRAMES)
    if isinstance(model, models.EncDecRNNTModel):
        yield from _transducer(model, inputs, encoded, split)
    for name in ("decoder", "ctc_decoder"):
        head, example = getattr(model, name, None), {"encoder_output": encoded}
        if isinstance(head, asr.ConvASRDecoder):
            yield name, _subnet(modules.Head(head), example, "logprobs")
        elif isinstance(head, asr.ConvASRDecoderClassification):
            yield name, _subnet(modules.Head(head), example, "logits")
        elif head is not None and isinstance(model, models.EncDecFrameClassificationModel):
            yield name, _subnet(modules.FrameHead(head), example, "logits")


def _subnet(module: torch.nn.Module, example: dict[str, Any], *outputs: str) -> Subnet:
    return Subnet(module, example, axes_of(example), outputs)


def _encoder(model: Any, inputs: Inputs, streams: bool) -> Subnet:
    encoder = model.encoder
    if streams:
        return _streaming_encoder(modules.StreamingEncoder(encoder))
    example = inputs.features(encoder._feat_in, min(_FRAMES, table_limit(encoder) or _FRAMES))
    is_transducer = isinstance(model, models.EncDecRNNTModel)
    is_plain = isinstance(encoder, asr.ConvASREncoder) and not is_transducer
    lengths = "length" if is_plain else "encoded_lengths"
    return _subnet(modules.Encoder(encoder), example, "outputs", lengths)


def _streaming_encoder(module: modules.StreamingEncoder) -> Subnet:
    def chunk(sizes: dict[str, int]) -> dict[str, torch.Tensor]:
        return Inputs(next(module.parameters())).chunk(module.part, sizes)

    example = chunk(defaultdict(lambda: BATCH, {TIME: int(chunk_range(module.part).greatest)}))
    return Subnet(
        module, example, axes_of(example), ("outputs", "encoded_lengths", *_CACHES), chunk
    )


def _transducer(model: Any, inputs: Inputs, encoded: torch.Tensor, split: bool) -> Named:
    decoder, joint = modules.Decoder(model.decoder), modules.Joint(model.joint)
    labels, states = inputs.labels(decoder.part), inputs.states(decoder.part)
    outputs = ("outputs", "prednet_lengths")
    if split:
        example = {**labels, "states": states}
        yield "decoder", _subnet(decoder, example, *outputs, "states_0", "states_1")
        predicted = inputs.floats(BATCH, model.joint.pred_hidden, 3)
        example = {"encoder_outputs": encoded, "decoder_outputs": predicted}
        yield "joint", _subnet(joint, example, "outputs")
    else:
        named = {"input_states_1": states[0], "input_states_2": states[1]}
        example = {"encoder_outputs": encoded, **labels, **named}
        both = modules.DecoderJoint(decoder, joint)
        yield (
            "decoder_joint",
            _subnet(both, example, *outputs, "output_states_1", "output_states_2"),
        )
