"""Gives a decoder the encoder's states, since transformers.js passes nothing else between them."""

from __future__ import annotations

from typing import Any

import torch
from transformers import DynamicCache, EncoderDecoderCache

from remodeler.model.sizes import SymbolRange
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.agreement import require_same
from remodeler.providers.transformers.caches import Past, length_of

STATES, MASK = "encoder_hidden_states", "encoder_attention_mask"
_PROJECTED = "PROJECTED"  # how many of the states have their keys and values in the cache


class MergedStep(torch.nn.Module):
    """It projects the states that `cross` does not cover yet, and gives those as `fresh`.

    That is all of them in the first call and none in a later one, so it needs no branch.
    """

    def __init__(self, step: Any) -> None:
        super().__init__()
        self.step = step

    def forward(
        self,
        input_ids: torch.Tensor,
        encoder_hidden_states: torch.Tensor,
        encoder_attention_mask: torch.Tensor | None = None,
        *,
        cross: Past,
        past: Past,
    ) -> dict[str, Any]:
        fresh = self.projected(encoder_hidden_states, length_of(cross))
        whole = [
            {name: torch.cat([had[name], new[name]], 2) for name in new}
            for had, new in zip(cross, fresh, strict=True)
        ]
        given = self.step(
            input_ids, encoder_attention_mask=encoder_attention_mask, cross=whole, past=past
        )
        return {**given, "fresh": fresh}

    def projected(self, states: torch.Tensor, start: int) -> Past:
        step, cache = self.step, DynamicCache()
        rest = torch.cat([states[:, :1], states[:, start:]], 1)  # a model takes no empty ones
        # Only the model knows how it projects them. An export drops the rest of this call.
        step.model(
            decoder_input_ids=rest.new_zeros((rest.shape[0], 1), dtype=torch.long),
            encoder_outputs=step.encoder_output(last_hidden_state=rest),
            **{step.cache_name: EncoderDecoderCache(DynamicCache(), cache)},
            use_cache=True,
        )
        layers = step.cross_layout.flat(cache)
        return [{name: tensor[:, :, 1:] for name, tensor in layer.items()} for layer in layers]


def merged_decoder(encoder: TorchSource, decoder: TorchSource, *, is_masked: bool) -> TorchSource:
    step: Any = decoder.module
    module, example, axes = MergedStep(step), decoder.subnet.example, decoder.subnet.axes or {}
    kept = {key: example[key] for key in ("input_ids", MASK) if key != MASK or is_masked}
    with restored(module), restored(encoder.module), silenced():
        encoded = encoder.module(**encoder.subnet.example)
        states, cross = encoded["last_hidden_state"], encoded["cross"]
        own = step(**kept, cross=cross, past=example["past"])["logits"]
        # The last is the example. A trace takes a size of 0 or 1 for a constant.
        for count in (0, states.shape[1], max(2, states.shape[1] // 2)):
            known = [{name: t[:, :, :count].clone() for name, t in each.items()} for each in cross]
            call = {"input_ids": kept["input_ids"], STATES: states, **kept}
            call |= {"cross": known, "past": example["past"]}
            reason = "its logits change when its decoder projects the encoder's states itself"
            require_same(step.model, module(**call)["logits"], own, reason)

    ranges, rules = dict(decoder.declared.symbols), list(decoder.declared.extensions)
    if length := axes["cross"].get(2):
        ranges[_PROJECTED] = SymbolRange(min=0, max=ranges.get(length, SymbolRange()).max)
        rules.append(f"tract_assert {_PROJECTED}<={length}")
    else:
        ranges[_PROJECTED] = SymbolRange(min=0, max=states.shape[1])
    axes = {
        **{name: own_axes for name, own_axes in axes.items() if name != MASK or is_masked},
        STATES: {0: "BATCH", 1: length} if length else {0: "BATCH"},
        "cross": {0: "BATCH", 2: _PROJECTED},
    }
    return TorchSource(decoder.name, Subnet(module, call, axes), Declared(ranges, rules))
