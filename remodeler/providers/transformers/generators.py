"""Divides the models that generate text: causal ones, and encoder-decoders."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise, product
from typing import Any

import torch

from remodeler.model.errors import cause_of
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.agreement import agrees, sound_outputs
from remodeler.providers.transformers.caches import CacheLayout, own_cache
from remodeler.providers.transformers.checkpoint import Checkpoint
from remodeler.providers.transformers.decoder import decoder_source
from remodeler.providers.transformers.inputs import (
    Tensors,
    find_layout,
    most_positions,
    takes,
    token_ids,
)
from remodeler.providers.transformers.modules import Plain
from remodeler.providers.transformers.preprocessing import PreprocessedSource
from remodeler.providers.transformers.side_inputs import side_inputs, unknown_input, widened
from remodeler.providers.transformers.steps import CausalStep, DecoderStep, Encoder, Step
from remodeler.providers.transformers.twins import with_traceable_experts
from remodeler.providers.transformers.unsupported import Unsupported

# The subnets, and the outputs that they are without.
Division = tuple[list[TorchSource], list[str]]

BATCH, LAST_TOKENS = 2, 4  # a text's last tokens come in two calls: the example, and one token
_LENGTH = 9

_log = logging.getLogger(__name__)


def causal(checkpoint: Checkpoint) -> Division:
    model = checkpoint.model
    ids = token_ids(model, [BATCH, _LENGTH])
    tokens = {"input_ids": ids}
    for name, is_given in side_inputs(model, ["input_ids", "attention_mask"]).items():
        if is_given and name != "token_type_ids":
            raise unknown_input(model, name)
        if is_given:
            tokens[name] = torch.zeros_like(ids)
    own = model(**tokens, attention_mask=torch.ones_like(ids), use_cache=True, return_dict=True)
    sound_outputs({"logits": own.logits}, checkpoint.missing)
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
    layout = find_layout(bare.model, lambda inputs: bare(**inputs), masked=False)
    more = side_inputs(model, layout.shapes)
    more = {name: is_given for name, is_given in more.items() if takes(bare.model, name)}
    layout = widened(bare.model, layout, more, lambda inputs: bare(**inputs))
    source = layout.example(bare.model)
    padded = dict(source)
    if "attention_mask" in source:
        mask = padded["attention_mask"] = source["attention_mask"].clone()
        mask[-1, mask.shape[1] // 2 :] = 0
    ids = token_ids(model.get_decoder(), [BATCH, _LENGTH])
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
    encoding = Subnet(encoder, source, layout.axes)
    return (
        [
            PreprocessedSource("encoder", encoding, Declared(layout.ranges), model),
            decoder_source("decoder", step, example, axes, most, ranges),
        ],
        [],
    )


def _cache_in(model: Any, result: Any) -> Any:
    if (cache := own_cache(result)) is None:
        raise Unsupported(type(model).__name__, "it keeps no cache in transformers' usual classes")
    return cache


def _first_that_agrees(
    steps: Iterable[Step], tokens: Tensors, context: Mapping[str, Any] | None, own: torch.Tensor
) -> tuple[Step, dict[str, Any]]:
    """A step that gives the model's own logits, call by call from an empty cache, and one call."""
    length, cause = own.shape[1], ""
    in_runs = [0, length - LAST_TOKENS, length - 1, length]
    for cuts, step in product([in_runs, range(length + 1)], steps):
        try:
            calls, logits = _fed(partial(step, **context or {}), step, tokens, cuts, not context)
        except Exception as error:
            cause = cause or f" ({cause_of(error)})"
            continue
        if agrees(logits, own):
            if cuts is not in_runs:
                told = "%s takes one token a call, since it forgets its state where it gets several"
                _log.warning(told, type(step.model).__name__)
            return step, calls[-2] | dict(context or {})
    reason = f"its logits change when its caches are passed as plain tensors{cause}"
    raise Unsupported(type(step.model).__name__, reason)


def _fed(
    call: Callable[..., Any], step: Step, tokens: Tensors, cuts: Iterable[int], is_masked: bool
) -> tuple[list[dict[str, Any]], torch.Tensor]:
    """The arguments of each call, and the logits of all."""
    device = step.model.device
    past, calls, logits = step.layout.empty(BATCH, device), [], []
    for start, end in pairwise(cuts):
        given: dict[str, Any] = {name: each[:, start:end].clone() for name, each in tokens.items()}
        if is_masked:
            seen = end if step.layout.grows else end - start
            given["attention_mask"] = torch.ones(BATCH, seen, dtype=torch.long, device=device)
        calls.append(given | {"past": past})
        result = call(**calls[-1])
        past = result["present"]
        logits.append(result["logits"])
    return calls, torch.cat(logits, 1)
