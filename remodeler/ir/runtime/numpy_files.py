"""The `.npy` files that `remodeler run` reads, and the `.npz` file that it writes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.lib.format import read_array

from remodeler.ir.dtypes import numpy_dtype
from remodeler.ir.graph import Array
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.schema.atomic import replacing


def load_array(path: Path, due: str | None) -> Array:
    """The format has no name for bfloat16, and keeps it as pairs of bytes."""
    try:
        with path.open("rb") as stream:
            array: Array = read_array(stream, allow_pickle=False)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise RemodelerError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, MemoryError, SyntaxError, TokenError) as error:
        raise RemodelerError(f"{path} is no .npy file of numbers: {cause_of(error)}") from None
    return array.view(numpy_dtype(due)) if due == "bfloat16" and array.dtype == "V2" else array


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Not `numpy.savez`, which takes an output named `file` for its own argument."""
    with replacing(path) as stream, ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
