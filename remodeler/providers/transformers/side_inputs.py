"""Finds inputs beyond a model's usual layout that change its results, such as `pixel_mask`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import torch

from remodeler.model.spelling import quoted
from remodeler.providers.pytorch.calls import restored
from remodeler.providers.transformers.inputs import Layout, Tensors, takes, was_trained_unmasked
from remodeler.providers.transformers.processors import processor_of
from remodeler.providers.transformers.unsupported import Unsupported

_PROCESSORS = {"input_ids": "AutoTokenizer", "pixel_values": "AutoImageProcessor"}
# What processors commonly give, for a model whose own processor does not.
_LIKELY: tuple[str, ...] = (
    "attention_mask",
    "padding_mask",
    "pixel_mask",
    "token_type_ids",
    "bbox",
)
_LIKELY += ("xpath_tags_seq", "xpath_subs_seq")


def side_inputs(model: Any, present: Collection[str]) -> dict[str, bool]:
    """Those that `forward` takes, each with whether the model's processor gives it."""
    processor = processor_of(model, _PROCESSORS.get(model.main_input_name, "AutoFeatureExtractor"))
    if given := getattr(processor, "model_input_names", ()):
        masks = getattr(processor, "return_attention_mask", "attention_mask" in given)
    else:
        masks = not was_trained_unmasked(model.config)
        masks &= model.main_input_name != "pixel_values"  # such a mask is over patches
    names = (name for name in (*given, *_LIKELY) if masks or name != "attention_mask")
    return {name: name in given for name in names if name not in present and takes(model, name)}


def widened(
    model: Any, layout: Layout, names: Mapping[str, bool], run: Callable[[Tensors], Tensors]
) -> Layout:
    """The layout, with those of the `side_inputs` that change a result."""
    for name, is_given in names.items():
        wider = replace(layout, shapes={**layout.shapes, name: _shape(model, layout, name)})
        example = wider.example(model)
        try:
            with restored(model):
                usual = run(example)
            matters = _matters(model, name, example, usual, run)
        except Exception:
            if name.endswith("_mask") and not is_given:  # it is over patches, as that of AST is
                continue
            raise unknown_input(model, name) from None
        if matters and not is_given and not name.startswith("xpath_"):  # whose default is padding
            # GPT-2 adds a vector for any token type, so no value would stand for "not passed".
            with restored(model):
                matters = _agree(usual, run(layout.example(model)), 1e-3)
        if matters:
            layout = wider
    return layout


def unknown_input(model: Any, name: str) -> Unsupported:
    return Unsupported(type(model).__name__, f"the shape of its input {quoted(name)} is not known")


def _shape(model: Any, layout: Layout, name: str) -> tuple[str | int, ...]:
    main = "pixel_values" if name.startswith("pixel_") else next(iter(layout.shapes))
    batch, *rest = layout.shapes.get(main) or next(iter(layout.shapes.values()))
    if main == "pixel_values":
        return batch, *rest[1:]
    if main != "input_ids":
        rest = [layout.lengths[0] if layout.lengths else max(rest)]
    if name.startswith("xpath_"):
        rest.append(model.config.max_depth)
    return (batch, *rest, 4) if name == "bbox" else (batch, *rest)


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
    return not _agree(usual, changed, 0)


def _agree(first: Tensors, second: Tensors, tolerance: float) -> bool:
    return all(
        torch.allclose(tensor, second[key], tolerance, tolerance, equal_nan=True)
        for key, tensor in first.items()
    )
