"""Divides each kind of model into subnets."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import listing
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.decoder import decoder_source
from remodeler.providers.transformers.inputs import (
    Tensors,
    find_layout,
    most_positions,
    takes,
    token_ids,
)
from remodeler.providers.transformers.modules import (
    CausalStep,
    DecoderStep,
    Embedder,
    Plain,
    caches_keys_and_values,
)
from remodeler.providers.transformers.preprocessing import PreprocessedSource
from remodeler.providers.transformers.side_inputs import side_inputs, unknown_input, widened
from remodeler.providers.transformers.unsupported import Unsupported

_BATCH, _PAST, _SEQ = 2, 5, 3  # of a decoder's example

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
        divide = _encoder_and_decoder
    elif is_text and model.config.get_text_config() is not model.config:
        raise Unsupported(kind, "it takes more than text")
    elif is_text and model.can_generate():
        divide = _causal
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
        _log.warning("%s is left out: %s", listing(lost), _lack(missing))
    return {source.name: source for source in sources}


# The subnets, and the outputs that they are without.
_Division = tuple[list[TorchSource], list[str]]


def _plain(checkpoint: Checkpoint) -> _Division:
    model, missing, head = checkpoint
    giving = partial(Embedder, model, head) if head else partial(Plain, model)
    whole = giving()
    layout = find_layout(model, lambda inputs: whole(**inputs))
    more = side_inputs(model, layout.shapes)
    layout = widened(model, layout, more, lambda inputs: whole(**inputs))
    example = layout.example(model)
    outputs = whole(**example)
    sound = _sound(outputs, missing)
    subnet = Subnet(giving(sound), example, layout.axes, sound)
    source = PreprocessedSource("model", subnet, Declared(layout.ranges), model.name_or_path)
    return [source], [name for name in outputs if name not in sound]


def _causal(checkpoint: Checkpoint) -> _Division:
    model, missing, _ = checkpoint
    ids = token_ids(model, [_BATCH, _PAST + _SEQ])
    mask = torch.ones_like(ids)
    tokens = {"input_ids": ids}
    for name, is_given in side_inputs(model, ["input_ids", "attention_mask"]).items():
        if is_given and name != "token_type_ids":
            raise unknown_input(model, name)
        if is_given:
            tokens[name] = torch.zeros_like(ids)
    own = model(**tokens, attention_mask=mask, use_cache=True, return_dict=True)
    _require_plain_cache(model, own)
    step = CausalStep(model)
    first = {name: tensor[:, :_PAST] for name, tensor in tokens.items()}
    past = step(**first, attention_mask=mask[:, :_PAST])["present"]
    example: dict[str, Any] = {name: tensor[:, _PAST:] for name, tensor in tokens.items()}
    example |= {"attention_mask": mask, "past": past}
    _require_same_logits(model, step(**example), own, missing)
    most = most_positions(model, model.config)
    return [decoder_source("model", step, example, {}, most, {})], []


def _encoder_and_decoder(checkpoint: Checkpoint) -> _Division:
    model, missing, _ = checkpoint
    encoder = Plain(model.get_encoder(), ["last_hidden_state"])
    layout = find_layout(encoder.model, lambda inputs: encoder(**inputs), masked=False)
    more = side_inputs(model, layout.shapes)
    more = {name: is_given for name, is_given in more.items() if takes(encoder.model, name)}
    layout = widened(encoder.model, layout, more, lambda inputs: encoder(**inputs))
    source = layout.example(encoder.model)
    ids = token_ids(model.get_decoder(), [_BATCH, _PAST + _SEQ])
    own = model(**source, decoder_input_ids=ids, use_cache=True, return_dict=True)
    _require_plain_cache(model, own)

    encoded = encoder.model(**source, return_dict=True)
    context = {"encoder_hidden_states": encoded.last_hidden_state}
    if "attention_mask" in source:
        context["encoder_attention_mask"] = source["attention_mask"]
    step = DecoderStep(model, type(encoded))
    past = step(ids[:, :_PAST], **context)["present"]
    example = {"input_ids": ids[:, _PAST:], **context, "past": past}
    _require_same_logits(model, step(**example), own, missing)

    axes = dict.fromkeys(context, {0: "BATCH", 1: "SOURCE"} if layout.lengths else {0: "BATCH"})
    ranges = {"SOURCE": layout.ranges["SEQ"]} if "SEQ" in layout.ranges else {}
    if "attention_mask" in source and "input_ids" not in source:  # the model subsamples it itself
        axes["encoder_attention_mask"] = layout.axes["attention_mask"]
    most = most_positions(model.get_decoder(), model.get_decoder().config)
    encoding = Subnet(encoder, source, {n: layout.axes[n] for n in source}, encoder.outputs)
    return (
        [
            PreprocessedSource("encoder", encoding, Declared(layout.ranges), model.name_or_path),
            decoder_source("decoder", step, example, axes, most, ranges),
        ],
        [],
    )


def _require_plain_cache(model: Any, result: Any) -> None:
    if not caches_keys_and_values(result):
        raise Unsupported(type(model).__name__, "its cache is not one of keys and values alone")


def _require_same_logits(model: Any, stepped: Tensors, own: Any, missing: Sequence[str]) -> None:
    """Compare our module with the real one, since verification will trust ours."""
    _sound({"logits": own.logits}, missing)
    expected = own.logits[:, _PAST:]
    tolerance = max(1e-3, 8 * torch.finfo(model.dtype).eps)
    error = (stepped["logits"] - expected).abs().max()
    if not error <= tolerance * expected.abs().max():
        reason = "its logits change when its cache is passed as plain tensors"
        raise Unsupported(type(model).__name__, reason)


def _sound(outputs: Tensors, missing: Sequence[str]) -> list[str]:
    """The outputs that need no missing weight."""
    sound = [name for name, value in outputs.items() if not (missing and value.isnan().any())]
    if len(sound) < len(outputs):  # an index or a flag cannot show a NaN that it came from
        sound = [name for name in sound if outputs[name].is_floating_point()]
    if missing and not sound:
        raise RemodelerError(f"the model would give random results: {_lack(missing)}")
    return sound


def _lack(missing: Sequence[str]) -> str:
    return f"its checkpoint lacks {listing(missing)}"
