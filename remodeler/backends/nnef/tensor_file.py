"""NNEF's binary tensor file: a header of 128 bytes, and then the elements in row-major order."""

from __future__ import annotations

import struct

import numpy as np

from remodeler.ir.graph import Array
from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted

# The magic number, the version, the data's bytes, the rank, the dims, an element's bits and kind.
_HEADER = struct.Struct("<2s2BII8III76x")
_KINDS = {"f": 0, "u": 1, "i": 4, "b": 5}
_MOST_AXES, _MOST_BYTES = 8, 2**32 - 1


def tensor_file(label: str, array: Array) -> tuple[bytes, memoryview]:
    """The header and the data. The latter is no copy, where it need not be."""
    if array.ndim > _MOST_AXES or array.nbytes > _MOST_BYTES:
        raise RemodelerError(
            f"the constant {quoted(label)} has rank {array.ndim} and {array.nbytes} bytes, but an "
            f"NNEF tensor file holds at most {_MOST_AXES} axes and 4 GiB"
        )
    flat, bits = (
        np.ravel(array.astype(array.dtype.newbyteorder("<"), copy=False)),
        8 * array.itemsize,
    )
    if array.dtype.kind == "b":
        flat, bits = np.packbits(flat), 1
    dims = [*array.shape, *[0] * (_MOST_AXES - array.ndim)]
    kind = _KINDS[array.dtype.kind]
    header = _HEADER.pack(b"\x4e\xef", 1, 0, flat.nbytes, array.ndim, *dims, bits, kind)
    return header, flat.view(np.uint8).data
