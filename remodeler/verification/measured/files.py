"""Finds the files of `data`, and reads one as the inputs of a call."""

from __future__ import annotations

import glob
import re
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.model.errors import CannotCompare, ContractError, cause_of
from remodeler.model.signature import SubnetSignature, TensorSignature, shape_text
from remodeler.model.spelling import full_listing, quoted

_PICTURES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


def find_files(pattern: str, folder: Path) -> list[Path]:
    """In the order of their names, where 9 comes before 10."""
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    files = [folder / name for name in names if (folder / name).is_file()]
    if not files:
        hint = ""
        if (folder / pattern).is_dir():
            hint = f"; for a folder, write {quoted(pattern.rstrip('/') + '/*.npz')}"
        raise CannotCompare(f"no file matches the data {quoted(str(folder / pattern))}{hint}")
    return sorted(files, key=_in_counting_order)


def _in_counting_order(path: Path) -> list[tuple[int, str]]:
    parts = re.split("([0-9]+)", path.as_posix())
    return [(int(part) if place % 2 else 0, part) for place, part in enumerate(parts)]


def read_call(path: Path, signature: SubnetSignature) -> dict[str, Array]:
    """Raises `ContractError` for a wrong name, type or fixed size. States may be left out."""
    if path.suffix.lower() in _PICTURES:
        arrays = _read_picture(path, signature)
    else:
        arrays = _read_arrays(path)
    tensors = {tensor.name: tensor for tensor in signature.inputs}
    if unknown := [name for name in arrays if name not in tensors]:
        raise ContractError(
            f"it holds {full_listing(unknown)}, and the inputs of {quoted(signature.name)} at the "
            f"boundary are {full_listing(tensors)}"
        )
    missing = [name for name in tensors if name not in arrays]
    if missing and set(missing) != set(signature.states):
        raise ContractError(f"it lacks {full_listing(missing)}")
    return {name: _as_input(array, tensors[name]) for name, array in arrays.items()}


def _as_input(array: Array, tensor: TensorSignature) -> Array:
    if (tensor.dtype, array.dtype.str[1:]) == ("bfloat16", "V2"):  # as NumPy saves it
        array = array.view(tensor.dtype)
    is_text = tensor.dtype == "object" and array.dtype.kind == "U"
    if array.dtype.name != tensor.dtype and not is_text:
        told = f"is {array.dtype.name}, and the boundary takes {tensor.dtype}"
        raise ContractError(f"its {quoted(tensor.name)} {told}")
    sizes = zip(tensor.shape, array.shape, strict=False)
    if array.ndim != len(tensor.shape) or any(isinstance(d, int) and d != n for d, n in sizes):
        told = f"{shape_text(array.shape)}, and the boundary takes {shape_text(tensor.shape)}"
        raise ContractError(f"its {quoted(tensor.name)} has shape {told}")
    return array.astype(tensor.dtype, order="C", copy=False)


def _read_arrays(path: Path) -> dict[str, Array]:
    if path.suffix.lower() != ".npz":
        raise CannotCompare(f"the sample {path} is neither an .npz file nor a picture")
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            arrays = dict(file)
    except (OSError, ValueError, EOFError, BadZipFile, ZlibError, SyntaxError, TokenError) as error:
        raise CannotCompare(f"the sample {path} cannot be read: {cause_of(error)}") from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise CannotCompare(f"the sample {path} holds more than arrays")
    return arrays


def _read_picture(path: Path, signature: SubnetSignature) -> dict[str, Array]:
    tensor, *others = signature.inputs
    takes_pixels = tensor.dtype == "uint8" or _divides_by_255(tensor)
    layout = _layout_of(tensor)
    if others or not takes_pixels or not {"h", "w"} <= set(layout):
        raise ContractError(
            "a picture needs a boundary whose only input is an image from 0 to 255: give that "
            "input a `layout`, and `dtype: uint8` with its `normalize`. Else use .npz files"
        )
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise CannotCompare(f"reading {path} needs Pillow: pip install pillow") from None
    channels = tensor.shape[layout.index("c")] if "c" in layout else 1
    try:
        with Image.open(path) as file:
            if file.mode.startswith(("I", "F")):
                raise ValueError("it has more than 8 bits to a pixel")
            upright = ImageOps.exif_transpose(file)
            pixels = np.atleast_3d(upright.convert({1: "L", 4: "RGBA"}.get(channels, "RGB")))  # type: ignore[call-overload, arg-type]
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise CannotCompare(f"the sample {path} cannot be read: {cause_of(error)}") from None
    if tensor.color == "bgr":
        pixels = pixels[..., ::-1]
    order = ["hwc".index(letter) for letter in layout if letter in "hwc"]
    pixels = (pixels if "c" in layout else pixels[..., 0]).transpose(order)
    ones = tuple(axis for axis, letter in enumerate(layout) if letter not in "hwc")
    return {tensor.name: np.expand_dims(pixels, ones).astype(tensor.dtype)}


def _divides_by_255(tensor: TensorSignature) -> bool:
    return tensor.normalize is not None and tensor.normalize.parts["divide_by"] == (255,)


def _layout_of(tensor: TensorSignature) -> str:
    """With no `layout`, the axis of three colours tells where the others are."""
    if tensor.layout:
        return tensor.layout
    fitting = (each for each in ("nchw", "nhwc", "chw", "hwc") if len(each) == len(tensor.shape))
    found = [each for each in fitting if tensor.shape[each.index("c")] in (1, 3)]
    return found[0] if len(found) == 1 else ""
