"""Wraps one call of a decoder as a module of plain tensors, its caches included."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

import torch
from transformers import DynamicCache, EncoderDecoderCache

from remodeler.patches import patched
from remodeler.providers.transformers.caches import CacheLayout, Past, length_of
from remodeler.providers.transformers.inputs import first_rescaled_position, takes

_RECURRENT_MASK = "create_recurrent_attention_mask"


def cache_parameter(model: Any) -> str:
    """It was renamed within version 5."""
    return next((n for n in ("cache", "cache_params") if takes(model, n)), "past_key_values")


class Step(torch.nn.Module):
    """`positions_name` is the model's parameter for them, if it is to be given any."""

    def __init__(self, model: Any, layout: CacheLayout, positions_name: str | None) -> None:
        super().__init__()
        self.model, self.layout, self.cache_name = model, layout, cache_parameter(model)
        self.positions_name = positions_name if takes(model, positions_name or "") else None


class _SeeminglyNew(DynamicCache):
    """PaliGemma heeds token types only with a new cache, and ours is never that."""

    is_initialized = False


class CausalStep(Step):
    def __init__(self, model: Any, layout: CacheLayout, positions_name: str | None) -> None:
        super().__init__(model, layout, positions_name)
        self.rescales_from = first_rescaled_position(model.config.get_text_config())
        files = {type(module).__module__ for module in model.modules()}
        self.masking = [name for name in files if hasattr(sys.modules.get(name), _RECURRENT_MASK)]

    def forward(
        self,
        input_ids: torch.Tensor | None = None,
        inputs_embeds: torch.Tensor | None = None,
        *,
        attention_mask: torch.Tensor,
        position_ids: torch.Tensor | None = None,
        token_type_ids: torch.Tensor | None = None,
        past: Past,
    ) -> dict[str, Any]:
        given = {
            "input_ids": input_ids,
            "inputs_embeds": inputs_embeds,
            "token_type_ids": token_type_ids,
        }
        if self.positions_name:
            if position_ids is None:  # counted as `generate` does, so that a batch can be padded
                # A mask with values above 1 must not count to where the model rescales.
                ones = attention_mask.clamp(max=1) if self.rescales_from else attention_mask
                position_ids = (ones.cumsum(-1) - 1).clamp(min=0)[:, length_of(past) :]
            elif self.rescales_from:  # a look-up fails where the trace would be wrong
                table = torch.arange(self.rescales_from, device=position_ids.device)
                position_ids = torch.nn.functional.embedding(position_ids, table[:, None])[..., 0]
            given[self.positions_name] = position_ids
        cache = self.layout.filled(past)
        if inputs_embeds is not None and token_type_ids is not None:
            cache.__class__ = _SeeminglyNew
        with ExitStack() as patches:
            for name in self.masking:
                patches.enter_context(patched(sys.modules[name], _RECURRENT_MASK, _newest_of_mask))
            result = self.model(
                attention_mask=attention_mask,
                **{self.cache_name: cache},
                use_cache=True,
                return_dict=True,
                **{name: tensor for name, tensor in given.items() if tensor is not None},
            )
        return {"logits": result.logits, "present": self.layout.flat(cache)}


def _newest_of_mask(config: Any, inputs_embeds: Any, attention_mask: Any, **_: Any) -> Any:
    """transformers takes a lone token for a real one, but here it may be a prompt's padding."""
    return attention_mask[:, attention_mask.shape[1] - inputs_embeds.shape[1] :]


class DecoderStep(Step):
    """`encoded` is a result of the encoder, and `own` a cache that the model has filled."""

    def __init__(self, model: Any, encoded: Any, own: Any) -> None:
        super().__init__(model, CacheLayout(own.self_attention_cache), "decoder_position_ids")
        self.cross_layout = CacheLayout(own.cross_attention_cache)
        self.encoder_output, self.width = type(encoded), encoded.last_hidden_state.shape[-1]
        self.encoder_gives_mask = "attention_mask" in encoded  # at the length of its states

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor | None = None,
        position_ids: torch.Tensor | None = None,
        encoder_attention_mask: torch.Tensor | None = None,
        *,
        cross: Past,
        past: Past,
    ) -> dict[str, Any]:
        cache = self.layout.filled(past)
        given = {"decoder_attention_mask": attention_mask}
        if self.positions_name:
            given[self.positions_name] = position_ids
        result = self.model(
            decoder_input_ids=input_ids,
            **self.context(cross, encoder_attention_mask, cache),
            use_cache=True,
            return_dict=True,
            **{name: tensor for name, tensor in given.items() if tensor is not None},
        )
        return {"logits": result.logits, "present": self.layout.flat(cache)}

    def context(self, cross: Past, mask: torch.Tensor | None, cache: Any) -> dict[str, Any]:
        """With its keys and values at hand, the model needs only the shape of the states."""
        key = next(tensors["key"] for tensors in cross if tensors)
        states = key.new_zeros(()).expand(key.shape[0], key.shape[2], self.width)
        masks = {} if mask is None else {"attention_mask": mask}
        inner, outer = (masks, {}) if self.encoder_gives_mask else ({}, masks)
        return {
            "encoder_outputs": self.encoder_output(last_hidden_state=states, **inner),
            self.cache_name: EncoderDecoderCache(cache, self.cross_layout.filled(cross)),
            **outer,
        }


class Encoder(torch.nn.Module):
    """Gives its states, and the keys and values that each layer of the decoder makes of them."""

    def __init__(self, step: DecoderStep) -> None:
        super().__init__()
        self.model, self.cache_name, self.layout = step.model, step.cache_name, step.cross_layout

    def forward(self, **inputs: torch.Tensor) -> dict[str, Any]:
        encoded = self.model.get_encoder()(**inputs, return_dict=True)
        states, cross = encoded.last_hidden_state, DynamicCache()
        # Only the model knows how it projects them. An export drops the rest of this call.
        self.model(
            decoder_input_ids=states.new_zeros((states.shape[0], 1), dtype=torch.long),
            encoder_outputs=encoded,
            **{self.cache_name: EncoderDecoderCache(DynamicCache(), cross)},
            use_cache=True,
        )
        outputs = {"last_hidden_state": states, "cross": self.layout.flat(cross)}
        if "attention_mask" in encoded:
            outputs["encoder_attention_mask"] = encoded.attention_mask
        return outputs
