"""The inputs that Core ML takes as images. Its program sees one as floats, [1, C, H, W]."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.model.signature import Shape, TensorSignature


class ImageAxes(NamedTuple):
    """Those of the tensor at the boundary. A gray image may have no channel axis."""

    channel: int | None
    height: int
    width: int

    def planes(self, shape: Shape) -> Shape:
        channels = 1 if self.channel is None else shape[self.channel]
        return 1, channels, shape[self.height], shape[self.width]


def is_image(tensor: TensorSignature) -> bool:
    return tensor.color is not None and tensor.dtype == "uint8"


def image_axes(tensor: TensorSignature) -> ImageAxes | None:
    """By the `h` and `w` of its layout, or else the last two besides the channels."""
    others = [axis for axis in range(len(tensor.shape)) if axis != tensor.channel_axis]
    if not is_image(tensor) or len(others) < 2:
        return None
    letters = tensor.layout or ""
    if "h" in letters and "w" in letters:
        return ImageAxes(tensor.channel_axis, letters.index("h"), letters.index("w"))
    return ImageAxes(tensor.channel_axis, *others[-2:])


def program_shape(tensor: TensorSignature) -> Shape:
    return axes.planes(tensor.shape) if (axes := image_axes(tensor)) else tensor.shape
