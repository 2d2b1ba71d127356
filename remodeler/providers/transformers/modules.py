"""Wraps transformers' models as modules of plain tensors, the key-value cache included."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from remodeler.providers.transformers.inputs import Tensors, first_rescaled_position, takes
from remodeler.providers.transformers.sentences import EMBEDDING, Head

Past = Sequence[Tensors]  # for each layer, `key` and `value`, as [batch, heads, length, width]


class Plain(torch.nn.Module):
    """Gives the named outputs, or with none named, all that are tensors."""

    def __init__(self, model: Any, outputs: Sequence[str] = ()) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs
        self.options = {"use_cache": False} if takes(model, "use_cache") else {}

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        result = self.model(**inputs, **self.options, return_dict=True)
        names = self.outputs or [n for n, v in result.items() if isinstance(v, torch.Tensor)]
        return {name: result[name] for name in names}


class Embedder(Plain):
    """A sentence's vector takes the place of the model's own pooler, which is not used."""

    def __init__(self, model: Any, head: Head, outputs: Sequence[str] = ()) -> None:
        super().__init__(model, ["last_hidden_state"])
        self.head, self.kept = head, outputs

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        result = super().forward(**inputs)
        result[EMBEDDING] = self.head(result["last_hidden_state"], inputs["attention_mask"])
        return {name: result[name] for name in self.kept or result}


class Step(torch.nn.Module):
    """One call of a decoder. `positions_name` is the model's parameter for them, if it has one."""

    def __init__(self, model: Any, positions_name: str) -> None:
        super().__init__()
        self.model = model
        # The parameter was renamed within version 5.
        self.cache_name = "cache" if takes(model, "cache") else "past_key_values"
        self.positions_name = positions_name if takes(model, positions_name) else None


class CausalStep(Step):
    def __init__(self, model: Any) -> None:
        super().__init__(model, "position_ids")
        self.rescales_from = first_rescaled_position(model.config)

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        position_ids: torch.Tensor | None = None,
        token_type_ids: torch.Tensor | None = None,
        past: Past = (),
    ) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if token_type_ids is not None:
            options["token_type_ids"] = token_type_ids
        if self.positions_name:
            if position_ids is None:  # counted as `generate` does, so that a batch can be padded
                # A mask with values above 1 must not count to where the model rescales.
                ones = attention_mask.clamp(max=1) if self.rescales_from else attention_mask
                counted = (ones.cumsum(-1) - 1).clamp(min=0)
                position_ids = counted[:, past[0]["key"].shape[2] if past else 0 :]
            elif self.rescales_from:  # a look-up fails where the trace would be wrong
                table = torch.arange(self.rescales_from, device=position_ids.device)
                position_ids = torch.nn.functional.embedding(position_ids, table[:, None])[..., 0]
            options[self.positions_name] = position_ids
        cache = _cache_of(past)
        result = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            **{self.cache_name: cache},
            use_cache=True,
            return_dict=True,
            **options,
        )
        return {"logits": result.logits, "present": _present(cache)}


class DecoderStep(Step):
    """Only self-attention is cached, so that the first call is like every other."""

    def __init__(self, model: Any, encoder_output: type) -> None:
        super().__init__(model, "decoder_position_ids")
        self.encoder_output = encoder_output

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor | None = None,
        position_ids: torch.Tensor | None = None,
        encoder_hidden_states: torch.Tensor | None = None,
        encoder_attention_mask: torch.Tensor | None = None,
        past: Past = (),
    ) -> dict[str, Any]:
        cache = _cache_of(past)
        options = {
            "attention_mask": encoder_attention_mask,
            "decoder_attention_mask": attention_mask,
        }
        if self.positions_name:
            options[self.positions_name] = position_ids
        result = self.model(
            decoder_input_ids=input_ids,
            encoder_outputs=self.encoder_output(last_hidden_state=encoder_hidden_states),
            **{self.cache_name: EncoderDecoderCache(cache, DynamicCache())},
            use_cache=True,
            return_dict=True,
            **{name: tensor for name, tensor in options.items() if tensor is not None},
        )
        return {"logits": result.logits, "present": _present(cache)}


def caches_keys_and_values(result: Any) -> bool:
    """Whether a result has a cache with no other state in it, such as a recurrent layer's."""
    cache: Any = next((value for value in result.values() if isinstance(value, Cache)), None)
    cache = getattr(cache, "self_attention_cache", cache)
    kinds = {type(layer) for layer in cache.layers} if type(cache) is DynamicCache else {None}
    return kinds <= {DynamicLayer, DynamicSlidingWindowLayer}


def _cache_of(past: Past) -> DynamicCache:
    """Made with no config, it keeps every position. A sliding window is then the mask's work."""
    cache = DynamicCache()
    for tensors in past:
        layer = DynamicLayer()  # type: ignore[no-untyped-call]
        layer.lazy_initialization(tensors["key"], tensors["value"])
        layer.keys, layer.values = tensors["key"], tensors["value"]
        cache.layers.append(layer)
    return cache


def _present(cache: Any) -> list[Tensors]:
    return [{"key": layer.keys, "value": layer.values} for layer in cache.layers]
