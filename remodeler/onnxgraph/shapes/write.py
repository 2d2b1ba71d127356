"""Stores the inferred shapes in their model."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from copy import deepcopy
from functools import cache

from remodeler.onnxgraph.file.dtypes import UNDEFINED
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, TypeProto, ValueInfoProto
from remodeler.onnxgraph.file.walk import initializer_names, subgraphs
from remodeler.onnxgraph.file.wire import header
from remodeler.onnxgraph.shapes.declared import Reconciler
from remodeler.onnxgraph.shapes.infer import GraphShapes, Inference
from remodeler.onnxgraph.shapes.typeprotos import declared_dims, write_type
from remodeler.onnxgraph.shapes.values import Maybe, Tensor, TensorList, Value

_NAME_FIELD, _VALUE_INFO_FIELD = 1, 13
_KINDS = {Tensor: "tensor_type", TensorList: "sequence_type", Maybe: "optional_type"}


def write_shapes(
    model: ModelProto, inference: Inference, *, keep: bool = False, erase: bool = True
) -> list[str]:
    """Fill the inputs, outputs and `value_info` of every graph, in place of what they declared.

    With `keep`, declared names of dims stay where they agree with the inference, and the result
    has a message for each declared type that does not. Without `erase`, a declaration stays
    wherever the inference has nothing to put in its place.
    """
    writer = _Writer(inference, Reconciler(inference) if keep else None, erase)
    for info in model.graph.input:
        value = inference.inputs.get(info.name)
        if isinstance(value, Maybe):
            writer.overwrite(info, value)
        elif isinstance(value, Tensor):
            write_type(info.type, value, writer.spell)
    writer.graph(model.graph, inference.graph, ChainMap())
    return writer.reconciler.conflicts if writer.reconciler else []


class _Writer:
    def __init__(self, inference: Inference, reconciler: Reconciler | None, erase: bool) -> None:
        self.spell = cache(inference.symbols.spell)
        self.reconciler = reconciler
        self._erase, self._is_fresh = erase, inference.symbols.is_fresh
        self._main = inference.graph
        self._types: dict[Hashable, bytes] = {}

    def graph(self, graph: GraphProto, shapes: GraphShapes, outer: ChainMap[str, Value]) -> None:
        values, is_main = outer.new_child(shapes.values), shapes is self._main
        for info in graph.output if is_main else (*graph.input, *graph.output):
            value = values.get(info.name, Tensor(UNDEFINED, None))
            # ONNX demands a shape of the model's outputs, so an unknown one stays as declared.
            if not (is_main and isinstance(value, Tensor) and value.shape is None):
                self.overwrite(info, value)
        if self._erase:
            for position in reversed(range(len(graph.value_info))):
                if graph.value_info[position].name not in values:
                    del graph.value_info[position]
        for info in graph.value_info:
            if info.name in values:
                self.overwrite(info, values[info.name])
        listed = {info.name for info in (*graph.value_info, *graph.output)}
        listed.update(initializer_names(graph), (info.name for info in graph.input))
        added = [self._entry(n, value) for n, value in shapes.values.items() if n not in listed]
        graph.MergeFromString(b"".join(added))  # several times faster than one `add` for each
        for index in sorted({index for index, _ in shapes.subgraphs}):
            for attribute, subgraph in subgraphs(graph.node[index]):
                if inner := shapes.subgraphs.get((index, attribute)):
                    self.graph(subgraph, inner, values)
                elif self._erase and not self.reconciler:
                    _erase_shapes(subgraph)

    def overwrite(self, info: ValueInfoProto, value: Value) -> None:
        if info.type.WhichOneof("value") not in (None, _KINDS.get(type(value))):
            return
        kept = self.reconciler.kept_names(info.name, value, info.type) if self.reconciler else {}
        declared = None if self._erase else deepcopy(info.type)
        write_type(info.type, value, self.spell)
        for axis, spelling in kept.items():
            info.type.tensor_type.shape.dim[axis].dim_param = spelling
        if declared is not None:
            self._restore(info.type, value, declared)

    def _restore(self, written: TypeProto, value: Value, declared: TypeProto) -> None:
        """A fresh symbol says only that a size is not known, so it replaces nothing."""
        if isinstance(value, Maybe):
            inner = written.optional_type.elem_type
            self._restore(inner, value.content, declared.optional_type.elem_type)
            return
        if isinstance(value, TensorList):
            written, declared = written.sequence_type.elem_type, declared.sequence_type.elem_type
        elif not isinstance(value, Tensor):
            return
        if (dims := declared_dims(declared)) is None:
            return
        shape, old = written.tensor_type.shape, declared.tensor_type.shape
        if value.shape is None:
            shape.CopyFrom(old)
        elif len(dims) == len(value.shape):
            for axis, dim in enumerate(value.shape):
                if dims[axis] is not None and (dim is None or self._is_fresh(dim)):
                    shape.dim[axis].CopyFrom(old.dim[axis])

    def _entry(self, name: str, value: Value) -> bytes:
        """A graph's `value_info` field for the value, serialized."""
        if isinstance(value, Tensor) and not value.dtype:
            return b""  # runtimes refuse a tensor type without its element type
        key = (value.dtype, value.shape) if isinstance(value, Tensor) else value
        typed = self._types.get(key)
        if typed is None:
            info = ValueInfoProto()
            write_type(info.type, value, self.spell)
            typed = self._types[key] = info.SerializeToString()
        encoded = name.encode()
        entry = header(_NAME_FIELD, len(encoded)) + encoded + typed
        return header(_VALUE_INFO_FIELD, len(entry)) + entry


def _erase_shapes(graph: GraphProto) -> None:
    """A branch that cannot run has no shapes."""
    for info in (*graph.value_info, *graph.output):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    for node in graph.node:
        for _, subgraph in subgraphs(node):
            _erase_shapes(subgraph)
