"""transformers' models as modules of plain tensors, with the key-value cache in the open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from remodeler.providers.transformers.inputs import Tensors, takes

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


class CausalStep(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.cache_name = model, _cache_name(model)
        self.takes_positions = takes(model, "position_ids")

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, past: Past
    ) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self.takes_positions:  # counted as `generate` does, so that a batch can be padded
            positions = (attention_mask.cumsum(-1) - 1).clamp(min=0)
            options["position_ids"] = positions[:, past[0]["key"].shape[2] if past else 0 :]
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


class DecoderStep(torch.nn.Module):
    """Only self-attention is cached, so that the first call is like every other."""

    def __init__(self, model: Any, encoder_output: type) -> None:
        super().__init__()
        self.model, self.cache_name = model, _cache_name(model)
        self.encoder_output = encoder_output

    def forward(
        self,
        input_ids: torch.Tensor,
        encoder_hidden_states: torch.Tensor,
        encoder_attention_mask: torch.Tensor | None = None,
        past: Past = (),
    ) -> dict[str, Any]:
        cache = _cache_of(past)
        mask = {} if encoder_attention_mask is None else {"attention_mask": encoder_attention_mask}
        result = self.model(
            decoder_input_ids=input_ids,
            encoder_outputs=self.encoder_output(last_hidden_state=encoder_hidden_states),
            **{self.cache_name: EncoderDecoderCache(cache, DynamicCache())},
            use_cache=True,
            return_dict=True,
            **mask,
        )
        return {"logits": result.logits, "present": _present(cache)}


def caches_keys_and_values(result: Any) -> bool:
    """Whether a result has a cache with no other state in it, such as a recurrent layer's."""
    cache: Any = next((value for value in result.values() if isinstance(value, Cache)), None)
    cache = getattr(cache, "self_attention_cache", cache)
    kinds = {type(layer) for layer in cache.layers} if type(cache) is DynamicCache else {None}
    return kinds <= {DynamicLayer, DynamicSlidingWindowLayer}


def _cache_name(model: Any) -> str:
    return "cache" if takes(model, "cache") else "past_key_values"  # renamed within version 5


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
