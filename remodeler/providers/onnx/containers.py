"""Names the types of sequences, maps and optionals at a boundary, and makes examples."""

from __future__ import annotations

from typing import Any

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.onnxgraph.file.dtypes import numpy_name
from remodeler.onnxgraph.file.protos import TypeProto, helper
from remodeler.onnxgraph.shapes.typeprotos import declared_dims

_LENGTH = 2  # of an example's sequence, and of its tensors' dynamic axes


def type_name(proto: TypeProto) -> str | None:
    """As in `float32` or `sequence_map_int64_float32`; None where a part of it is not declared."""
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        return _element_name(proto.tensor_type.elem_type)
    if kind == "map_type":
        parts = [
            "map",
            _element_name(proto.map_type.key_type),
            type_name(proto.map_type.value_type),
        ]
    elif kind in ("sequence_type", "optional_type"):
        parts = [kind.removesuffix("_type"), type_name(getattr(proto, kind).elem_type)]
    else:
        return None
    return "_".join(filter(None, parts)) if all(parts) else None


def _element_name(element_type: int) -> str | None:
    return numpy_name(element_type) if element_type else None


def boxed(value: object) -> Array:
    """A container goes where arrays go as the one item of an array of objects."""
    box = np.empty((), object)
    box[()] = value
    return box


def example_of(proto: TypeProto, keys: list[Any], random: np.random.Generator) -> Any:
    """As onnxruntime takes it. `keys` are those that the graph looks up, in any map."""
    kind = proto.WhichOneof("value")
    if kind == "optional_type":
        return example_of(proto.optional_type.elem_type, keys, random)
    if kind == "sequence_type":
        return [example_of(proto.sequence_type.elem_type, keys, random) for _ in range(_LENGTH)]
    if kind == "map_type":
        key_type = str if _element_name(proto.map_type.key_type) == "object" else int
        own = [key for key in keys if isinstance(key, key_type)] or [key_type(0), key_type(1)]
        return {key: example_of(proto.map_type.value_type, keys, random).item(0) for key in own}
    dims = declared_dims(proto)
    shape = [_LENGTH] if dims is None else [d if isinstance(d, int) else _LENGTH for d in dims]
    dtype = helper.tensor_dtype_to_np_dtype(proto.tensor_type.elem_type)
    if dtype.kind == "O":
        return np.full(shape, "text", dtype)
    return np.array(random.uniform(0, 2, shape), dtype)
