"""Values to and from ONNX's `TypeProto`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import UNDEFINED, dtype_name
from remodeler.onnxgraph.file.protos import TypeProto
from remodeler.onnxgraph.shapes.symbols import is_nameless
from remodeler.onnxgraph.shapes.values import (
    Foreign,
    Maybe,
    PartialShape,
    Tensor,
    TensorList,
    Value,
)

# A size, a name, or None for a dim that has neither.
Declared: TypeAlias = int | str | None


def declared_dims(proto: TypeProto) -> list[Declared] | None:
    """The dims of a tensor type as the file spells them; None without a rank."""
    if not proto.tensor_type.HasField("shape"):
        return None
    return [
        (dim.dim_value if dim.dim_value >= 0 else None)
        if dim.HasField("dim_value")
        else (None if is_nameless(dim.dim_param) else dim.dim_param)
        for dim in proto.tensor_type.shape.dim
    ]


def describe_type(proto: TypeProto) -> str:
    """As in `float[batch, 3]`. An unknown dim is `?`, and an unknown rank `[...]`."""
    kind = proto.WhichOneof("value") or "tensor_type"
    if kind in ("sequence_type", "optional_type"):
        return f"{kind.removesuffix('_type')}<{describe_type(getattr(proto, kind).elem_type)}>"
    if kind != "tensor_type":
        return kind.removesuffix("_type")
    dims = declared_dims(proto)
    shape = "..." if dims is None else ", ".join("?" if d is None else str(d) for d in dims)
    return f"{dtype_name(proto.tensor_type.elem_type)}[{shape}]"


def describe(value: Value, spell: Callable[[Dim], str]) -> str:
    proto = TypeProto()
    write_type(proto, value, spell)
    return describe_type(proto)


def read_type(proto: TypeProto, read_name: Callable[[str], Dim | None]) -> Value:
    kind = proto.WhichOneof("value")
    if kind is None:
        return Tensor(UNDEFINED, None)
    if kind == "tensor_type":
        dims = declared_dims(proto)
        shape = None if dims is None else [read_name(d) if isinstance(d, str) else d for d in dims]
        return Tensor(proto.tensor_type.elem_type, None if shape is None else tuple(shape))
    if kind == "optional_type":
        return Maybe(read_type(proto.optional_type.elem_type, read_name))
    if kind == "sequence_type":
        # A name in the type of a sequence does not make its tensors the same size.
        item = read_type(proto.sequence_type.elem_type, lambda name: None)
        if isinstance(item, Tensor):
            return TensorList(item.dtype, item.shape, None)
    return Foreign(proto)


def write_type(proto: TypeProto, value: Value, spell: Callable[[Dim], str]) -> None:
    """Overwrite what `value` knows of, and leave the rest, such as denotations."""
    if isinstance(value, Tensor):
        _write_tensor(proto, value.dtype, value.shape, spell)
    elif isinstance(value, TensorList):
        _write_tensor(proto.sequence_type.elem_type, value.dtype, value.shape, spell)
    elif isinstance(value, Maybe):
        write_type(proto.optional_type.elem_type, value.content, spell)
    elif proto is not value.proto:
        proto.CopyFrom(value.proto)


def _write_tensor(
    proto: TypeProto, dtype: int, shape: PartialShape | None, spell: Callable[[Dim], str]
) -> None:
    if not dtype and shape is None and not proto.HasField("tensor_type"):
        return
    tensor = proto.tensor_type
    if dtype:
        tensor.elem_type = dtype
    if shape is None:
        tensor.ClearField("shape")
        return
    tensor.shape.SetInParent()
    dims = tensor.shape.dim
    if len(dims) != len(shape):
        del dims[:]
        for _ in shape:
            dims.add()
    for target, dim in zip(dims, shape, strict=True):
        if dim is None:
            target.ClearField("value")
        elif isinstance(dim, int):
            target.dim_value = dim
        else:
            target.dim_param = spell(dim)
