"""Writes a model. The same model gives the same bytes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

from remodeler.dims import Dim, DimSyntaxError
from remodeler.ir import ops
from remodeler.ir.file.container import IDENTIFIER, VERSION, padding, write_container
from remodeler.ir.file.ir_generated import TABLES
from remodeler.ir.file.parameters import DATA_TYPES, FIELDS, LAYOUTS, TAGS, Field, Kind, read_dim
from remodeler.ir.graph import Array, Graph, Model, Node, Tensor
from remodeler.ir.invariants import check
from remodeler.model.errors import RemodelerError
from remodeler.schema.signature_file import signatures_text

_SHARED_BYTES = 1024  # equal constants up to this size are stored once


def write_model(model: Model, path: Path) -> None:
    check(model)
    encoder = _Encoder()
    graph = encoder.model(model)
    write_container(path, graph, _bytes_of(encoder.weights))


def _bytes_of(arrays: Sequence[Array]) -> Iterator[memoryview]:
    for array in arrays:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class _Pool:
    """One of the model's vectors, which holds each item once."""

    def __init__(self) -> None:
        self.tables: list[int] = []
        self._indices: dict[Hashable, int] = {}

    def index(self, key: Hashable, encode: Callable[[], int]) -> int:
        if key not in self._indices:
            table = encode()
            self._indices[key] = len(self.tables)
            self.tables.append(table)
        return self._indices[key]


class _Encoder:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.types, self.tensors, self.ops, self.graphs = _Pool(), _Pool(), _Pool(), _Pool()
        self.weights: list[Array] = []
        self._offsets: dict[Hashable, int] = {}
        self._end = 0

    def model(self, model: Model) -> bytes:
        self.graph(model.graph)
        origin = model.contract.origin
        root = self.table(
            "Model",
            Version=VERSION,
            Contract=self.builder.CreateString(signatures_text([model.contract])),
            Types=self.tables(self.types.tables),
            Tensors=self.tables(self.tensors.tables),
            Ops=self.tables(self.ops.tables),
            Graphs=self.tables(self.graphs.tables),
            **({"Origin": self.builder.CreateString(origin)} if origin else {}),
        )
        self.builder.Finish(root, IDENTIFIER)
        return bytes(self.builder.Output())

    def graph(self, graph: Graph) -> int:
        return self.graphs.index(
            graph,
            lambda: self.table(
                "Graph",
                Inputs=self.references(graph.inputs),
                Nodes=self.tables([self.node(node) for node in graph.nodes]),
                Outputs=self.references(graph.outputs),
                Defines=self.texts(graph.defines),
            ),
        )

    def node(self, node: Node) -> int:
        def op() -> int:
            tag = TAGS[type(node.op)]
            return self.table("Op", ParametersType=tag, Parameters=self.parameters(node.op))

        return self.table(
            "Node",
            Name=self.text(node.name),
            Op=self.ops.index(node.op, op),
            Inputs=self.references(node.inputs),
            Outputs=self.references(node.outputs),
            Defines=self.texts(node.defines),
        )

    def parameters(self, op: ops.Op) -> int:
        values = {f.accessor: self.field(f, getattr(op, f.name)) for f in FIELDS[type(op)]}
        return self.table(type(op).__name__, **values)

    def field(self, field: Field, value: Any) -> Any:
        match field.kind:
            case Kind.SCALAR:
                return value
            case Kind.MEMBER:
                return field.members.index(value)
            case Kind.INTEGERS:
                return self.numbers(value, "<i8")
            case Kind.FLOATS:
                return self.numbers(value, "<f8")
            case Kind.DIM:
                return self.text(_spelt(value))
            case Kind.DIMS:
                return self.texts([_spelt(dim) for dim in value])
            case Kind.ACTIVATION:
                return value and self.parameters(value)
            case Kind.GRAPH:
                return self.graph(value)

    def references(self, tensors: Sequence[Tensor]) -> int | None:
        return self.numbers([self.tensor(tensor) for tensor in tensors], "<u4")

    def tensor(self, x: Tensor) -> int:
        def its_type() -> int:
            return self.table(
                "TensorType",
                Dtype=DATA_TYPES.index(x.dtype),
                Layout=LAYOUTS.index(x.layout),
                Shape=self.texts([_spelt(dim) for dim in x.shape]),
            )

        return self.tensors.index(
            x,
            lambda: self.table(
                "Tensor",
                Name=self.text(x.name),
                Type=self.types.index((x.dtype, x.layout, x.shape), its_type),
                Offset=None if x.data is None else self.offset(x.data),
            ),
        )

    def offset(self, data: Array) -> int:
        key = data.tobytes() if data.nbytes <= _SHARED_BYTES else id(data)
        if key not in self._offsets:
            self._offsets[key] = self._end
            self._end += data.nbytes + len(padding(data.nbytes))
            self.weights.append(data)
        return self._offsets[key]

    def table(self, name: str, **values: Any) -> int:
        """A field that is None is left out."""
        self.builder.StartObject(len(TABLES[name]))
        for accessor, value in values.items():
            if value is not None:
                slot, kind, default = TABLES[name][accessor]
                getattr(self.builder, f"Prepend{kind}Slot")(slot, value, default)
        return int(self.builder.EndObject())

    def tables(self, offsets: Sequence[int]) -> int | None:
        if not offsets:
            return None
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def numbers(self, values: Sequence[float], dtype: str) -> int | None:
        return int(self.builder.CreateNumpyVector(np.array(values, dtype))) if values else None

    def text(self, text: str) -> int:
        return int(self.builder.CreateSharedString(text, errors="replace"))

    def texts(self, texts: Sequence[str]) -> int | None:
        return self.tables([self.text(text) for text in texts])


def _spelt(dim: Dim) -> str:
    try:
        read_dim(str(dim))
    except DimSyntaxError as error:
        raise RemodelerError(f"the size {str(dim)[:80]}… cannot be stored: {error}") from None
    return str(dim)
