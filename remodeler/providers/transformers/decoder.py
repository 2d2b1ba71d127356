"""Makes a decoder's step a subnet, with or without its positions at the boundary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import DecoderCache, SubnetSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import POSITION_IDS, SourceEdits
from remodeler.model.spelling import quoted
from remodeler.patches import silenced
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.modules import Step

_TOKEN_AXES = {0: "BATCH", 1: "SEQ"}
_MASK_AXES = {0: "BATCH", 1: "PAST + SEQ"}


def decoder_source(
    name: str,
    step: Step,
    example: dict[str, Any],
    axes: Mapping[str, Mapping[int, str]],
    most: int | None,
    ranges: Mapping[str, SymbolRange],
) -> DecoderSource:
    """`axes` and `ranges` are those of an encoder's results, and `most` bounds the whole text."""
    known = {
        **dict.fromkeys(("input_ids", "token_type_ids"), _TOKEN_AXES),
        "attention_mask": _MASK_AXES,
        "past": {0: "BATCH", 2: "PAST"},
        **axes,
    }
    declared = Declared({"PAST": SymbolRange(min=0), **ranges})
    if most:
        bounds = {"SEQ": SymbolRange(max=most), "PAST": SymbolRange(min=0, max=most - 1)}
        declared = Declared({**bounds, **ranges}, [f"tract_assert PAST+SEQ<={most}"])
    subnet = Subnet(step, example, {key: known[key] for key in example})
    return DecoderSource(name, subnet, replace(declared, cache=_cache_of(step, example)))


def _cache_of(step: Step, example: dict[str, Any]) -> DecoderCache:
    """The first layer's keys depend on what came before only if they hold their positions."""
    new, first = example["input_ids"].shape[1], example | {"past": ()}
    if "attention_mask" in example:
        first["attention_mask"] = example["attention_mask"][:, -new:]
    later, alone = (step(**call)["present"][0]["key"][:, :, -new:] for call in (example, first))
    rounding = max(1e-5, 8 * torch.finfo(later.dtype).eps) * later.abs().max()
    if (later - alone).abs().max() <= rounding:
        return DecoderCache(length="PAST", positions="none")
    if step.positions_name is None:
        return DecoderCache(length="PAST", positions="length", can_take_positions=False)
    return DecoderCache(
        length="PAST", positions="mask" if "attention_mask" in example else "length"
    )


class DecoderSource(TorchSource):
    edits: SourceEdits | None = None
    _without_positions: DecoderSource | None = None

    @cached_property
    def signature(self) -> SubnetSignature:
        return super().signature.model_copy(update={"source": self.edits})

    def positioned(self, is_asked: bool) -> TorchSource:
        if self._without_positions:
            return self if is_asked else self._without_positions
        if not is_asked:
            return self
        cache, example = self.declared.cache, self.subnet.example
        assert cache is not None
        if not cache.can_take_positions:
            raise RemodelerError(
                f"{quoted(self.name)} cannot take {quoted(POSITION_IDS)}, since "
                f"{type(self.module.model).__name__} counts them from its cache's length"
            )
        ids, past = example["input_ids"], example["past"][0]["key"].shape[2]
        rows, new = ids.shape
        more = {
            "attention_mask": ids.new_ones(rows, past + new),
            POSITION_IDS: torch.arange(past, past + new, device=ids.device).repeat(rows, 1),
        }
        axes = {**(self.subnet.axes or {}), "attention_mask": _MASK_AXES, POSITION_IDS: _TOKEN_AXES}
        if cache.positions != "none":
            cache = cache.model_copy(update={"positions": "input"})
        subnet = replace(self.subnet, example=example | more, axes=axes)
        source = DecoderSource(self.name, subnet, replace(self.declared, cache=cache))
        source.edits, source._without_positions = SourceEdits(position_ids=True), self
        return source

    def own_step(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Calls the model with a cache that transformers itself fills, and not through `Step`."""
        from transformers import DynamicCache, EncoderDecoderCache

        step: Any = self.module
        model = step.model
        given = {name: to_tensor(array, model.device) for name, array in inputs.items()}
        cache = DynamicCache()
        for i in range(len(self.subnet.example["past"])):
            cache.update(given.pop(f"past_{i}_key"), given.pop(f"past_{i}_value"), i)
        positions = given.pop(POSITION_IDS)
        arguments: dict[str, Any] = {**given, step.cache_name: cache}
        if "encoder_hidden_states" in given:
            arguments = {
                "decoder_input_ids": given["input_ids"],
                "decoder_attention_mask": given["attention_mask"],
                "encoder_outputs": step.encoder_output(given["encoder_hidden_states"]),
                step.cache_name: EncoderDecoderCache(cache, DynamicCache()),
            }
            if "encoder_attention_mask" in given:
                arguments["attention_mask"] = given["encoder_attention_mask"]
        if step.positions_name:
            arguments[step.positions_name] = positions
        with restored(model), silenced():
            outputs = {"logits": model(**arguments, use_cache=True, return_dict=True).logits}
        layer: Any
        for i, layer in enumerate(cache.layers):
            outputs |= {f"present_{i}_key": layer.keys, f"present_{i}_value": layer.values}
        return {name: to_array(tensor) for name, tensor in outputs.items()}
