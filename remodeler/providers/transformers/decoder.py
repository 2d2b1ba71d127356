"""Makes a decoder's step a subnet, with or without its positions at the boundary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from transformers import DynamicCache

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.nesting import named_outputs
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import DecoderCache, SubnetSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import POSITION_IDS, SourceEdits
from remodeler.model.spelling import quoted
from remodeler.patches import silenced
from remodeler.providers.assumptions import Guess
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.pytorch.runnable import Declared
from remodeler.providers.pytorch.source import TorchSource
from remodeler.providers.pytorch.subnet import Subnet
from remodeler.providers.transformers.caches import Past, length_of
from remodeler.providers.transformers.steps import Step

_TOKENS = ("input_ids", "inputs_embeds", "token_type_ids")


def decoder_source(
    name: str,
    step: Step,
    example: dict[str, Any],
    axes: Mapping[str, Mapping[int, str]],
    most: int | None,
    ranges: Mapping[str, SymbolRange],
) -> TorchSource:
    """`axes` and `ranges` are those of an encoder's results, and `most` bounds the whole text.

    An example with one new token is that of a decoder which takes no more.
    """
    grows, takes_many = step.layout.grows, _tokens(example).shape[1] > 1
    known = {
        **dict.fromkeys(_TOKENS, _token_axes(example)),
        "attention_mask": _mask_axes(example) if grows else _token_axes(example),
        **axes,
    }
    if "inputs_embeds" in example:
        known["token_type_ids"] = known["attention_mask"]
    all_axes = {key: known[key] for key in example if key != "past"} | step.layout.axes()
    subnet = Subnet(step, example, all_axes)
    if not grows:
        return _StepSource(name, subnet, Declared(ranges))
    bounds, rules = {"PAST": SymbolRange(min=0, max=most and most - 1)}, []
    if most and takes_many:
        bounds, rules = {"SEQ": SymbolRange(max=most), **bounds}, [f"tract_assert PAST+SEQ<={most}"]
    declared = Declared({**bounds, **ranges}, rules, _cache_of(step, example))
    return DecoderSource(name, subnet, declared)


def _tokens(example: Mapping[str, Any]) -> Any:
    return next(example[name] for name in _TOKENS if name in example)


def _token_axes(example: Mapping[str, Any]) -> dict[int, str]:
    return {0: "BATCH", 1: "SEQ"} if _tokens(example).shape[1] > 1 else {0: "BATCH"}


def _mask_axes(example: Mapping[str, Any]) -> dict[int, str]:
    return {0: "BATCH", 1: f"PAST + {_token_axes(example).get(1, 1)}"}


def _cache_of(step: Step, example: dict[str, Any]) -> DecoderCache:
    """The first layer's keys depend on what came before only if they hold their positions."""
    rows, new = _tokens(example).shape[:2]
    empty = step.layout.empty(rows, step.model.device)
    # A recurrent layer may come before it, and keeps its state.
    past = [
        had | {name: none[name] for name in ("key", "value") if name in none}
        for had, none in zip(example["past"], empty, strict=True)
    ]
    first = example | {"past": past}
    for name in example.keys() & {"attention_mask", "token_type_ids"}:
        first[name] = example[name][:, -new:]
    later, alone = (
        next(layer["key"] for layer in step(**call)["present"] if "key" in layer)[:, :, -new:]
        for call in (example, first)
    )
    rounding = max(1e-5, 8 * torch.finfo(later.dtype).eps) * later.abs().max()
    if (later - alone).abs().max() <= rounding:
        return DecoderCache(length="PAST", positions="none")
    if step.positions_name is None:
        return DecoderCache(length="PAST", positions="length", can_take_positions=False)
    return DecoderCache(
        length="PAST", positions="mask" if "attention_mask" in example else "length"
    )


class _StepSource(TorchSource):
    @property
    def guesses(self) -> dict[str, Guess]:
        new = _tokens(self.subnet.example).shape[1]
        return {"SEQ": Guess(new, 1)} if new > 1 else {}


class DecoderSource(_StepSource):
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
        (rows, new), past = _tokens(example).shape[:2], length_of(example["past"])
        counts = torch.arange(past + new, device=_tokens(example).device).repeat(rows, 1)
        more = {"attention_mask": torch.ones_like(counts), POSITION_IDS: counts[:, past:].clone()}
        axes = {
            **(self.subnet.axes or {}),
            "attention_mask": _mask_axes(example),
            POSITION_IDS: _token_axes(example),
        }
        if cache.positions != "none":
            cache = cache.model_copy(update={"positions": "input"})
        subnet = replace(self.subnet, example=example | more, axes=axes)
        source = DecoderSource(self.name, subnet, replace(self.declared, cache=cache))
        source.edits, source._without_positions = SourceEdits(position_ids=True), self
        return source

    def own_step(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Calls the model with a cache that transformers itself fills, and not through `Step`."""
        step: Any = self.module
        model, example = step.model, self.subnet.example
        given = {name: to_tensor(array, model.device) for name, array in inputs.items()}

        def layers(prefix: str) -> Past:
            return [
                {name: given.pop(f"{prefix}_{i}_{name}") for name in tensors}
                for i, tensors in enumerate(example[prefix])
            ]

        cache = DynamicCache()
        if step.layout.is_recurrent:  # transformers has no call that restores such a state
            cache = step.layout.filled(layers("past"))
        else:
            for i, tensors in enumerate(layers("past")):
                cache.update(tensors["key"], tensors["value"], i)
        positions = given.pop(POSITION_IDS)
        arguments: dict[str, Any] = {**given, step.cache_name: cache}
        if "cross" in example:
            arguments = {
                "decoder_input_ids": given["input_ids"],
                "decoder_attention_mask": given["attention_mask"],
                **step.context(layers("cross"), given.get("encoder_attention_mask"), cache),
            }
        if step.positions_name:
            arguments[step.positions_name] = positions
        with restored(model), silenced():
            logits = model(**arguments, use_cache=True, return_dict=True).logits
        outputs = named_outputs({"logits": logits, "present": step.layout.flat(cache)})
        return {name: to_array(tensor) for name, tensor in outputs}
