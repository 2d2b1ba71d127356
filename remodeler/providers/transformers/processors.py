"""Asks a checkpoint's processor, or the model's own dummy inputs, what valid inputs look like."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
import transformers

from remodeler.providers.transformers.inputs import Layout, Tensors, setting, takes

# The rows of a batch, and a measure of each row's length. No two sizes of them are alike.
_BATCHES = ((2, 2), (3, 3))
_USUAL_SIDE = 224
_USUAL_DUMMY = transformers.PreTrainedModel.dummy_inputs  # token ids, whatever a model takes


def loaded_processor(model: Any, loader: str) -> Any:
    """That of the commit which the model came from."""
    revision = getattr(getattr(model, "whole", model), "hub_revision", None)
    kind = getattr(transformers, loader)
    return kind.from_pretrained(model.name_or_path, revision=revision, trust_remote_code=False)


def processor_of(model: Any, loader: str) -> Any:
    """None where it has none, or one that needs a package which is not installed."""
    with suppress(Exception):
        if model.name_or_path:
            return loaded_processor(model, loader)
    return None


def image_size(model: Any) -> tuple[int, int]:
    """What the processor makes of a square image, or else what the config says."""
    with suppress(Exception):
        processor = processor_of(model, "AutoImageProcessor")
        height, width = processor(_image(640, 640), return_tensors="pt").pixel_values.shape[-2:]
        return height, width
    parts = (getattr(model.config, name, None) for name in ("vision_config", "backbone_config"))
    size = next(
        filter(None, (setting(c, "image_size", "input_size") for c in (model.config, *parts))), None
    )
    size = size or _USUAL_SIDE
    return (size, size) if isinstance(size, int) else (size[-2], size[-1])


def layouts_from_examples(model: Any) -> Iterator[Layout]:
    """An axis is dynamic where two examples differ in it."""
    with suppress(Exception):  # no processor, or one that needs more than we can make up
        yield _layout_of(*(_processed(model, *each) for each in _BATCHES))
    if type(getattr(model, "whole", model)).dummy_inputs is not _USUAL_DUMMY:
        with suppress(Exception):
            dummy = _taken(model, model.dummy_inputs)
            larger = {name: each.repeat(3, 2) for name, each in dummy.items()}
            yield _layout_of(dummy, larger)


def _processed(model: Any, rows: int, length: int) -> Tensors:
    given: dict[str, Any] = {}
    if takes(model, "input_ids") and model.main_input_name in ("input_ids", "pixel_values"):
        tokenizer = processor_of(model, "AutoTokenizer")
        given |= tokenizer(["a cat on a mat " * length] * rows, return_tensors="pt")
    if str(model.main_input_name).startswith(("input_features", "input_values", "audio")):
        own = processor_of(model, "AutoFeatureExtractor")
        signal = np.random.default_rng(0).normal(0, 0.1, (rows, length * own.sampling_rate // 4))
        given |= own(list(signal), sampling_rate=own.sampling_rate, return_tensors="pt")
    elif model.main_input_name != "input_ids" or takes(model, "pixel_values"):
        own = processor_of(model, "AutoImageProcessor")
        given |= own([_image(96 * length, 640 // length)] * rows, return_tensors="pt")
    return _taken(model, given)


def _image(height: int, width: int) -> Any:
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def _taken(model: Any, given: Any) -> Tensors:
    return {
        name: each.to(model.device, model.dtype if each.is_floating_point() else None)
        for name, each in given.items()
        if takes(model, name) and isinstance(each, torch.Tensor)
    }


def _layout_of(first: Tensors, second: Tensors) -> Layout:
    rows = len(first[model_input := next(iter(first))]), len(second[model_input])
    names: dict[tuple[int, int], str] = {}
    shapes = {}
    for name, tensor in first.items():
        shape: list[str | int] = []
        for axis, sizes in enumerate(zip(tensor.shape, second[name].shape, strict=True)):
            if sizes[0] == sizes[1]:
                shape.append(sizes[0])
            elif (axis, sizes) == (0, rows):
                shape.append("BATCH")
            else:
                shape.append(names.setdefault(sizes, _axis_name(name, axis - tensor.ndim)))
        shapes[name] = tuple(shape)
    return Layout(shapes, values=first)


def _axis_name(input: str, axis: int) -> str:
    if input == "pixel_values" and axis >= -2:
        return ("HEIGHT", "WIDTH")[axis]
    known = {"input_ids": "SEQ", "input_values": "SAMPLES", "input_features": "FRAMES"}
    return known.get(input, f"{input.upper()}_{-axis}")
