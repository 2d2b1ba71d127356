"""Converts between an image at the boundary, a program's planes and Core ML's image type."""

from __future__ import annotations

from typing import Any

import coremltools as ct
import numpy as np
import torch

from remodeler.appliers.examples import Array
from remodeler.model.signature import TensorSignature
from remodeler.targets.coreml_images import ImageAxes

LAYOUTS = {"rgb": "RGB", "bgr": "BGR", "gray": "GRAYSCALE"}


def image_type(tensor: TensorSignature, shape: Any) -> Any:
    """Its own `scale` is one number for all channels, so the scaling stays in the program."""
    layout = ct.colorlayout[LAYOUTS[tensor.color or ""]]
    return ct.ImageType(tensor.name, shape, color_layout=layout)


def to_planes(array: Array, axes: ImageAxes) -> Array:
    named = [axis for axis in axes if axis is not None]
    moved = np.moveaxis(array, named, range(-len(named), 0))
    return np.ascontiguousarray(moved.reshape(1, -1, *moved.shape[-2:]), np.float32)


def from_planes(planes: torch.Tensor, axes: ImageAxes, rank: int) -> torch.Tensor:
    """In the order that lets coremltools cancel these steps against the wrapper's."""
    places = {plane: axis for plane, axis in enumerate(axes, 1) if axis is not None}
    spare = [plane for plane in range(4) if plane not in places]
    tensor = planes.permute(*spare, *sorted(places, key=places.__getitem__))
    for _ in spare:
        tensor = tensor.squeeze(0)
    for axis in range(rank):
        tensor = tensor if axis in axes else tensor.unsqueeze(axis)
    return tensor


def as_planes(tensor: torch.Tensor, axes: ImageAxes) -> torch.Tensor:
    """An image that the model gives. Each of its other axes has size 1."""
    named = [axis for axis in axes if axis is not None]
    spare = [axis for axis in range(tensor.ndim) if axis not in named]
    tensor = tensor.permute(*spare, *named)
    for _ in spare:
        tensor = tensor.squeeze(0)
    return tensor[(None,) * (4 - len(named))]


def planes_as(planes: Array, axes: ImageAxes, rank: int) -> Array:
    """The bytes at the boundary, of that rank, for the planes that a program gives."""
    named = [axis for axis in axes if axis is not None]
    shape = (*[1] * (rank - len(named)), *planes.shape[-len(named) :])
    return np.moveaxis(planes.reshape(shape), range(-len(named), 0), named).astype(np.uint8)


def from_picture(picture: Any, color: str) -> Array:
    """The planes of an image that `predict` gives, which may have gained an alpha."""
    pixels = np.atleast_3d(picture.convert("L" if color == "gray" else "RGB"))
    return np.moveaxis(pixels[..., ::-1] if color == "bgr" else pixels, -1, 0)[None]


def to_picture(planes: Array, color: str) -> Any:
    """As `predict` takes it. Core ML puts a picture's channels in the model's order by itself."""
    from PIL import Image

    pixels = np.moveaxis(planes[0], 0, -1).astype(np.uint8)
    ordered = {"gray": pixels[..., 0], "bgr": pixels[..., ::-1]}.get(color, pixels)
    return Image.fromarray(np.ascontiguousarray(ordered))
