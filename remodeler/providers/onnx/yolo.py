"""Recognises a YOLO by its output and the metadata that Ultralytics writes, for the starter."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from remodeler.dims import name_of
from remodeler.model.signature import SubnetSignature


def yolo_recipe(signature: SubnetSignature, metadata: Mapping[str, str]) -> dict[str, Any]:
    """A block of the registry that does what its `predict` does; an empty one for other models."""
    named = _literal(metadata.get("names", ""))
    if isinstance(named, dict):
        named = [named.get(index) for index in range(len(named))]
    is_detector = metadata.get("task", "detect") == "detect" and metadata.get("end2end") != "True"
    if not (is_detector and isinstance(named, list) and named and all(named)):
        return {}
    if len(signature.inputs) != 1 or len(signature.outputs) != 1:
        return {}
    (image,), (output,) = signature.inputs, signature.outputs
    if len(image.shape) != 4 or image.shape[1] != 3 or len(output.shape) != 3:
        return {}
    place: dict[str, Any] = {"output": output.name}
    if output.shape[1] == 4 + len(named):
        place["axis"] = 1
        scores = place | {"take": "4:"}
    elif output.shape[2] == 5 + len(named) and "task" not in metadata:  # YOLOv5
        scores = place | {"take": "5:", "objectness": 4}
    else:
        return {}
    keys: dict[str, Any] = {"layout": "nchw -> nhwc", "dtype": "uint8", "color": "rgb"}
    keys["normalize"] = {"divide_by": 255}
    size, block = _literal(metadata.get("imgsz", "")), dict[str, Any]()
    is_sized = isinstance(size, list) and len(size) == 2 and all(type(each) is int for each in size)
    names = list(map(name_of, image.shape[2:]))
    if is_sized and any(names):
        block["eval_symbols"] = {name: each for name, each in zip(names, size, strict=True) if name}
    if is_sized or not any(names):
        keys["resize"] = {"fit": "pad", "fill": 114, "antialias": False}
    return block | {
        "inputs": {image.name: keys},
        "detections": {
            "boxes": place | {"take": "0:4", "format": "cxcywh"},
            "scores": scores,
            "image": image.name,
            "min_score": 0.25,
            "iou": 0.7 if "task" in metadata else 0.45,
            "limit": 300,
        },
        "outputs": {"labels": {"labels": list(map(str, named))}},
    }


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
