"""The tensors that a model's processor gives and its `forward` takes, beyond its usual layout."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import torch
import transformers

from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.running import restored
from remodeler.providers.transformers.inputs import Layout, Tensors, takes, was_trained_unmasked
from remodeler.providers.transformers.unsupported import Unsupported

_PROCESSORS = {"input_ids": "AutoTokenizer", "pixel_values": "AutoImageProcessor"}
# What processors commonly give, for a model that comes without its own.
_LIKELY = ("attention_mask", "padding_mask", "pixel_mask", "token_type_ids", "bbox")


def side_inputs(model: Any, present: Collection[str]) -> list[str]:
    try:
        loader = getattr(
            transformers, _PROCESSORS.get(model.main_input_name, "AutoFeatureExtractor")
        )
        processor = model.name_or_path and loader.from_pretrained(
            model.name_or_path, trust_remote_code=False
        )
        names, masks = (
            processor.model_input_names,
            getattr(processor, "return_attention_mask", True),
        )
    except Exception:  # it has none, or one that needs a package which is not installed
        is_causal = model.can_generate() and not model.config.is_encoder_decoder
        names, masks = () if is_causal else _LIKELY, not was_trained_unmasked(model.config)
        masks &= model.main_input_name != "pixel_values"  # such a mask is over patches
    given = (name for name in names if masks or name != "attention_mask")
    return [name for name in given if name not in present and takes(model, name)]


def widened(
    model: Any, layout: Layout, names: list[str], run: Callable[[Tensors], Tensors], *, add: bool
) -> tuple[Layout, list[str]]:
    """The layout, with those of the inputs that change a result if `add`; and those left out."""
    left_out = []
    for name in names:
        wider = replace(layout, shapes={**layout.shapes, name: _shape(layout, name)})
        example = wider.example(model)
        try:
            with restored(model):
                usual = run(example)
            matters = _matters(model, name, example, usual, run)
        except Exception:
            if add:
                raise unknown_input(model, name) from None
            left_out.append(name)
            continue
        if matters:
            if add:
                layout = wider
            else:
                left_out.append(name)
    return layout, left_out


def unknown_input(model: Any, name: str) -> Unsupported:
    return Unsupported(type(model).__name__, f"the shape of its input {quoted(name)} is not known")


def _shape(layout: Layout, name: str) -> tuple[str | int, ...]:
    main, (batch, *rest) = next(iter(layout.shapes.items()))
    if main == "pixel_values":
        return batch, *rest[1:]
    length = layout.lengths[0] if layout.lengths else max(rest)
    return (batch, length, 4) if name == "bbox" else (batch, length)


def _matters(
    model: Any, name: str, example: Tensors, usual: Tensors, run: Callable[[Tensors], Tensors]
) -> bool:
    other = example[name].clone()
    other[:, other.shape[1] // 2 :] ^= 1
    try:
        with restored(model):
            changed = run(example | {name: other})
    except IndexError:  # a table of one row, so the usual value is the only one
        return False
    return not all(torch.allclose(usual[key], changed[key], 0, 0, equal_nan=True) for key in usual)
