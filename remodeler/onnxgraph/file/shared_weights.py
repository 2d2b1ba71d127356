"""Writes one data file for the weights of several models, with equal bytes stored once."""

from __future__ import annotations

import hashlib
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from remodeler.onnxgraph.file.dtypes import bits_of
from remodeler.onnxgraph.file.external_data import place_of, refer_to
from remodeler.onnxgraph.file.file import LARGEST_LOADED, OnnxFile, open_model
from remodeler.onnxgraph.file.protos import ModelProto, TensorProto, helper, numpy_helper
from remodeler.onnxgraph.file.walk import all_graphs, all_tensors

_LEAST_SHARED = 256  # bytes; a reference takes some too, and shape inference reads the smallest
_INDICES = (TensorProto.INT32, TensorProto.INT64)  # of which it reads longer ones
_TRANSPOSED: dict[int, str] = {
    TensorProto.FLOAT: "u4",
    TensorProto.FLOAT16: "u2",
    TensorProto.DOUBLE: "u8",
}
_MAPPED, _PAGE = 1 << 22, 1 << 16  # a runtime can map a tensor that begins at a page


class DataFile:
    """It only grows, so that the models which refer to it stay whole. One tensor is in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[bytes, int] = {}
        self._matrices: set[tuple[int, ...]] = set()

    def learn(self, model: Path) -> None:
        """The tensors that a model has in the file already."""
        with open_model(model) as file, self.path.open("rb") as stream:
            for tensor in all_tensors(file.model):
                if tensor.data_location == TensorProto.EXTERNAL:
                    location, offset, size = place_of(tensor, model.parent)
                    if location == self.path.name:
                        stream.seek(offset)
                        self._offsets[_digest(stream.read(size))] = offset
                        self._matrices.add(tuple(tensor.dims))

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def cut_to(self, size: int) -> None:
        """Forget what was added since it had this size."""
        if self.size > size:
            with self.path.open("r+b") as stream:
                stream.truncate(size)
            self._offsets = {key: at for key, at in self._offsets.items() if at < size}

    def take_weights(self, model: Path) -> None:
        """Rewrites a model that lies in the same folder."""
        with open_model(model) as file, self.path.open("ab") as stream:
            graph, turned = file.model.graph, []
            inputs = {info.name for info in graph.input}
            # Only a weight of the main graph can give way to a node.
            free = [tensor for tensor in graph.initializer if tensor.name not in inputs]
            is_free = set(map(id, free))
            for tensor in all_tensors(file.model):
                if (data := _data_to_share(tensor, file)) is None:
                    continue
                if id(tensor) in is_free and (other := self._known_transpose(tensor, data)):
                    data = other
                    turned.append(tensor)
                refer_to(tensor, self.path.name, self._stored(data, stream), len(data))
                self._matrices.add(tuple(tensor.dims))
            _transpose_back(file.model, turned)
            file.save(model)

    def _known_transpose(self, tensor: TensorProto, data: bytes) -> bytes | None:
        """An exporter transposes a matrix for one graph and not for another, or a tied one."""
        if len(tensor.dims) != 2 or tuple(tensor.dims[::-1]) not in self._matrices:
            return None
        if tensor.data_type not in _TRANSPOSED or _digest(data) in self._offsets:
            return None
        other = np.frombuffer(data, _TRANSPOSED[tensor.data_type]).reshape(tensor.dims).T.tobytes()
        return other if _digest(other) in self._offsets else None

    def _stored(self, data: bytes, stream: BinaryIO) -> int:
        key = _digest(data)
        if key not in self._offsets:
            stream.write(bytes(-stream.tell() % (_PAGE if len(data) >= _MAPPED else 64)))
            self._offsets[key] = stream.tell()
            stream.write(data)
        return self._offsets[key]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _data_to_share(tensor: TensorProto, file: OnnxFile) -> bytes | None:
    if tensor.data_location == TensorProto.EXTERNAL:
        location, offset, size = place_of(tensor, file.path.parent)
        with (file.path.parent / location).open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)
    size = prod(tensor.dims) * (bits_of(tensor.data_type) or 0) // 8
    if size < (LARGEST_LOADED if tensor.data_type in _INDICES else _LEAST_SHARED):
        return None
    if span := file.span_of(tensor):
        with file.path.open("rb") as stream:
            stream.seek(span.offset)
            whole = TensorProto.FromString(stream.read(span.size))
        whole.data_type, whole.dims[:] = tensor.data_type, tensor.dims
        tensor = whole
    return tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data


def _transpose_back(model: ModelProto, turned: list[TensorProto]) -> None:
    """A runtime folds these nodes as it loads the model."""
    graphs = list(all_graphs(model.graph))
    taken = {name for graph in graphs for node in graph.node for name in node.output}
    taken.update(each.name for graph in graphs for each in (*graph.input, *graph.initializer))
    for tensor in turned:
        name = tensor.name
        while tensor.name in taken:
            tensor.name += ".T"
        taken.add(tensor.name)
        tensor.dims[:] = tensor.dims[::-1]
        model.graph.node.insert(
            0, helper.make_node("Transpose", [tensor.name], [name], perm=[1, 0])
        )
