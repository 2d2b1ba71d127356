"""Turns a checkpoint's preprocessing and labels into a recipe for the starter."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from remodeler.appliers.arrays import Operands
from remodeler.appliers.binding import bind, plan_from_registry
from remodeler.dims import name_of
from remodeler.model.errors import RegistryError, RemodelerError, cause_of
from remodeler.model.registry import Registry
from remodeler.model.signature import SubnetSignature
from remodeler.model.transforms import Normalization
from remodeler.patches import silenced
from remodeler.providers.transformers.processors import loaded_processor

_IMAGE = "pixel_values"
_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
_TRIED_FRAMES = (301, 433), (1117, 460), (37, 90)
_TRIED_LEVELS = 64, 192  # so that no filter overshoots a byte
_NEAR = 0.02  # of the values' spread, since a processor rounds to bytes and a recipe does not

_log = logging.getLogger(__name__)


def recipe_for(model: Any, signature: SubnetSignature) -> dict[str, Any]:
    """A block of the registry that does what the checkpoint's own processor does."""
    return _preprocessing(model, signature) | _classes(model.config, signature)


def _preprocessing(model: Any, signature: SubnetSignature) -> dict[str, Any]:
    if not model.name_or_path or all(tensor.name != _IMAGE for tensor in signature.inputs):
        return {}
    try:
        with silenced():
            return block_like(loaded_processor(model, "AutoImageProcessor"), signature)
    except OSError:  # the checkpoint has none
        return {}
    except Exception as error:  # it may need a library that is missing, or no plain picture
        _log.warning("the starter has no preprocessing for `%s`: %s", _IMAGE, cause_of(error))
        return {}


def block_like(processor: Any, signature: SubnetSignature) -> dict[str, Any]:
    """Processors read their settings in many ways, so each likely block is tried out."""
    random, config = np.random.default_rng(0), processor.to_dict()
    frames = [random.integers(*_TRIED_LEVELS, (*size, 3), np.uint8) for size in _TRIED_FRAMES]
    due = [np.asarray(processor(frame)[_IMAGE], np.float32) for frame in frames]
    inputs = {tensor.name: tensor for tensor in signature.inputs}
    sizes = zip(map(name_of, inputs[_IMAGE].shape[2:]), due[0].shape[2:], strict=True)
    pins = {name: size for name, size in sizes if name}
    scaling = _scaling(config)
    for resize in _resizings(config):
        keys = {"layout": "nchw -> nhwc", "dtype": "uint8", "resize": resize, "color": "rgb"}
        block: dict[str, Any] = {"eval_symbols": pins} if pins else {}
        block["inputs"] = {_IMAGE: keys | scaling}
        if "pixel_mask" in inputs:
            if resize["fit"] == "pad":  # the mask would have to tell where the padding is
                continue
            block["inputs"]["pixel_mask"] = {"constant": 1}
        if _gives(block, signature, frames, due):
            return block
    # No `resize` does it, but the middle of a picture of one colour still shows the scaling.
    colour = np.array([70, 130, 180], np.uint8)
    pixels = np.asarray(processor(np.tile(colour, (300, 300, 1)))[_IMAGE], np.float32)
    factor, offset = Normalization(**scaling.get("normalize", {})).affine
    ours = (colour[::-1] if "color" in scaling else colour) * np.array(factor) + offset
    if not np.allclose(pixels[0, :, pixels.shape[2] // 2, pixels.shape[3] // 2], ours, 0, 1e-3):
        raise RemodelerError("its processor scales pixels in a way of its own")
    return {"inputs": {_IMAGE: scaling}}


def _resizings(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if (filter := _FILTERS.get(int(config.get("resample", 2)))) is None:
        return
    yield {"fit": "stretch", "filter": filter}
    if shortest := dict(config.get("size") or {}).get("shortest_edge"):
        for size in dict.fromkeys([shortest, int(shortest / (config.get("crop_pct") or 1))]):
            yield {"fit": "crop", "shortest": size, "filter": filter}
    for align in ("center", "top_left"):
        yield {"fit": "pad", "align": align, "filter": filter}


def _gives(
    block: dict[str, Any], signature: SubnetSignature, frames: list[Any], due: list[Any]
) -> bool:
    try:
        registry = Registry.model_validate({signature.name: block})
        (plan,) = bind(plan_from_registry(registry), [signature]).values()
    except RegistryError:
        return False
    steps = next(own.steps for own in plan.inputs if own.inner.name == _IMAGE)
    allowed = _NEAR * max(map(np.ptp, due))
    for frame, theirs in zip(frames, due, strict=True):
        sizes = {"FRAME_HEIGHT": frame.shape[0], "FRAME_WIDTH": frame.shape[1]}
        ours = Operands(sizes).through(steps, frame[None])
        if ours.shape != theirs.shape or np.abs(ours - theirs).max() > allowed:
            return False
    return True


def _scaling(config: dict[str, Any]) -> dict[str, Any]:
    parts = {}
    if config.get("do_rescale"):
        parts["divide_by"] = round(1 / config["rescale_factor"], 6)
    if config.get("do_normalize"):
        parts |= {part: config[f"image_{part}"] for part in ("mean", "std")}
    keys = {"normalize": Normalization(**parts).model_dump(exclude_none=True)} if parts else {}
    return keys | ({"color": "bgr -> rgb"} if config.get("do_flip_channel_order") else {})


def _classes(config: Any, signature: SubnetSignature) -> dict[str, Any]:
    named = getattr(config, "id2label", None) or {}
    labels = [str(named.get(index, "")) for index in range(len(named))]
    shapes = {tensor.name: tensor.shape for tensor in signature.outputs}
    if "logits" not in shapes or not all(labels):
        return {}
    names = {} if labels[:1] in ([], ["LABEL_0"]) else {"labels": labels}
    if "pred_boxes" in shapes and shapes["logits"][-1] == len(labels) + 1:  # a DETR's "nothing"
        detections = {
            "boxes": {"output": "pred_boxes", "format": "cxcywh", "relative": True},
            "scores": {"output": "logits", "activation": "softmax", "take": ":-1"},
            "image": _IMAGE,
            "min_score": 0.5,
        }
        return {"detections": detections} | ({"outputs": {"labels": names}} if names else {})
    return {"outputs": {"logits": names}} if names and len(labels) in shapes["logits"] else {}
