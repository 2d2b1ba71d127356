"""Divides the models that generate text: causal ones, and encoder-decoders."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from itertools import pairwise, product
from typing import Any

import torch

from remodeler.model.errors import cause_of
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.transformers.agreement import agrees, sound_outputs
from remodeler.providers.transformers.caches import CacheLayout, own_cache
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.decoder import decoder_source
from remodeler.providers.transformers.inputs import (
    Tensors,
    most_positions,
    token_ids,
)
from remodeler.providers.transformers.layout_search import find_layout
from remodeler.providers.transformers.modules import Part, Plain
from remodeler.providers.transformers.plain import plain
from remodeler.providers.transformers.side_inputs import side_inputs, unknown_input
from remodeler.providers.transformers.sources import Division, LaidOutSource
from remodeler.providers.transformers.steps import CausalStep, DecoderStep, Encoder, Step
from remodeler.providers.transformers.twins import with_traceable_experts
from remodeler.providers.transformers.unsupported import Unsupported

BATCH, LENGTH = 2, 9  # of the text on which a step is held to the model

_log = logging.getLogger(__name__)


def causal(checkpoint: Checkpoint) -> Division:
    model = checkpoint.model
    ids = token_ids(model, [BATCH, LENGTH])
    tokens = {"input_ids": ids}
    for name, is_given in side_inputs(model, ["input_ids", "attention_mask"]).items():
        if is_given and name != "token_type_ids":
            raise unknown_input(model, name)
        if is_given:
            tokens[name] = torch.zeros_like(ids)
    own = model(**tokens, attention_mask=torch.ones_like(ids), use_cache=True, return_dict=True)
    sound_outputs({"logits": own.logits}, checkpoint.missing)
    if own_cache(own) is None:
        told = "%s keeps no cache in transformers' usual classes, so each call takes the whole text"
        _log.warning(told, type(model).__name__)
        return plain(checkpoint)
    return [causal_source("model", model, tokens, own)], []


def causal_source(name: str, model: Any, tokens: Tensors, own: Any) -> TorchSource:
    """`own` is the model's result for the whole text, which `tokens` stand for."""
    layout, traceable = CacheLayout(_cache_in(model, own)), with_traceable_experts(model)
    # RoBERTa takes positions, and counts its own from elsewhere than 0.
    steps = [CausalStep(traceable, layout, each) for each in ("position_ids", None)]
    step, example = _first_that_agrees(steps, tokens, None, own.logits)
    most = most_positions(model.get_decoder(), model.config.get_text_config())
    return decoder_source(name, step, example, {}, most, {})


def encoder_and_decoder(checkpoint: Checkpoint) -> Division:
    model = checkpoint.model
    bare = Plain(model.get_encoder(), ["last_hidden_state"])
    part = Part.of_encoder(model)
    layout = find_layout(part, lambda inputs: bare(**inputs), masked=False)
    source = layout.example(part)
    padded = dict(source)
    if "attention_mask" in source:
        mask = padded["attention_mask"] = source["attention_mask"].clone()
        mask[-1, mask.shape[1] // 2 :] = 0
    ids = token_ids(model.get_decoder(), [BATCH, LENGTH])
    own = model(**padded, decoder_input_ids=ids, use_cache=True, return_dict=True)
    sound_outputs({"logits": own.logits}, checkpoint.missing)

    encoded = bare.model(**source, return_dict=True)
    step = DecoderStep(with_traceable_experts(model), encoded, _cache_in(model, own))
    encoder = Encoder(step)

    def context(inputs: Tensors) -> dict[str, Any]:
        given = encoder(**inputs)
        mask = given.get("encoder_attention_mask", inputs.get("attention_mask"))
        return {"cross": given["cross"]} | (
            {} if mask is None else {"encoder_attention_mask": mask}
        )

    _, example = _first_that_agrees([step], {"input_ids": ids}, context(padded), own.logits)
    example |= context(source)

    axes = {"cross": {0: "BATCH"}, "encoder_attention_mask": {0: "BATCH"}}
    if layout.lengths:
        axes = {
            "cross": {0: "BATCH", 2: "SOURCE"},
            "encoder_attention_mask": {0: "BATCH", 1: "SOURCE"},
        }
    if "attention_mask" in source and "input_ids" not in source and not step.encoder_gives_mask:
        axes["encoder_attention_mask"] = layout.axes["attention_mask"]  # the model subsamples it
    ranges = {"SOURCE": layout.ranges["SEQ"]} if "SEQ" in layout.ranges else {}
    most = most_positions(model.get_decoder(), model.get_decoder().config)
    decoder = decoder_source("decoder", step, example, axes, most, ranges)
    return [LaidOutSource("encoder", encoder, part, layout), decoder], []


def _cache_in(model: Any, result: Any) -> Any:
    if (cache := own_cache(result)) is None:
        raise Unsupported(type(model).__name__, "it keeps no cache in transformers' usual classes")
    return cache


def _first_that_agrees(
    steps: Iterable[Step], tokens: Tensors, context: Mapping[str, Any] | None, own: torch.Tensor
) -> tuple[Step, dict[str, Any]]:
    """A step that gives the model's own logits, call by call from an empty cache, and one call."""
    length, cause = own.shape[1], ""
    for is_one_by_one, step in product([False, True], steps):
        if is_one_by_one and not step.layout.is_recurrent:
            continue
        cuts = range(length + 1) if is_one_by_one else [0, length - 4, length - 1, length]
        try:
            calls, logits = _fed(step, tokens, context, cuts)
        except Exception as error:
            cause = cause or f" ({cause_of(error)})"
            continue
        if agrees(logits, own):
            if is_one_by_one:
                told = "%s takes one token a call, since it forgets its state where it gets several"
                _log.warning(told, type(step.model).__name__)
            elif length > LENGTH:  # an example without the image is quicker
                short = {name: each[:, -LENGTH:] for name, each in tokens.items()}
                calls, _ = _fed(step, short, context, [0, LENGTH - 4, LENGTH - 1, LENGTH])
            return step, calls[-2]
    reason = f"its logits change when its caches are passed as plain tensors{cause}"
    raise Unsupported(type(step.model).__name__, reason)


def _fed(
    step: Step, tokens: Tensors, context: Mapping[str, Any] | None, cuts: Iterable[int]
) -> tuple[list[dict[str, Any]], torch.Tensor]:
    """The arguments of each call, and the logits of all. Without an encoder, it takes a mask."""
    device = step.model.device
    past, calls, logits = step.layout.empty(BATCH, device), [], []
    for start, end in pairwise(cuts):
        given = {name: each[:, start:end].clone() for name, each in tokens.items()}
        if {"inputs_embeds", "token_type_ids"} <= tokens.keys():  # these shape the whole mask
            given["token_type_ids"] = tokens["token_type_ids"][:, :end].clone()
        if context is None:
            seen = end if step.layout.grows else end - start
            given["attention_mask"] = torch.ones(BATCH, seen, dtype=torch.long, device=device)
        calls.append({**given, **(context or {}), "past": past})
        result = step(**calls[-1])
        past = result["present"]
        logits.append(result["logits"])
    return calls, torch.cat(logits, 1)
