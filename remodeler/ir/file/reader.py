"""Reads a model. Its weights are views of the mapped file, and nothing in it is run as code."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from remodeler.ir import ops
from remodeler.ir.dtypes import numpy_dtype
from remodeler.ir.file.container import Container
from remodeler.ir.file.parameters import DATA_TYPES, FIELDS, LAYOUTS, TAGS, Field, Kind, read_dim
from remodeler.ir.file.tables import Table
from remodeler.ir.graph import Graph, InvalidGraph, Layout, Model, Node, Shape, Tensor
from remodeler.ir.invariants import check

_OPS = {tag: op for op, tag in TAGS.items()}


def read_model(path: str | os.PathLike[str]) -> Model:
    """The model, with all of the file checked."""
    container = Container(path)
    model = decode(container)
    verify(container, model)
    return model


def decode(container: Container) -> Model:
    """The model, which must not be used before `verify`."""
    with container.decoding():
        graph = _Decoder(container).graphs[-1]
    return Model(container.contract(), graph)


def verify(container: Container, model: Model) -> None:
    container.check_weights()
    try:
        with container.decoding():
            check(model)
    except InvalidGraph as error:
        raise container.damaged(str(error)) from None


def _dims(table: Table, field: str) -> Shape:
    return tuple(map(read_dim, table.texts(field)))


class _Decoder:
    def __init__(self, container: Container) -> None:
        root, self.weights = container.root, container.weights
        self.types = [self.tensor_type(table) for table in root.tables("Types", "TensorType")]
        self.tensors = [self.tensor(table) for table in root.tables("Tensors", "Tensor")]
        self.op_tables = root.tables("Ops", "Op")
        self.ops: dict[int, ops.Op] = {}
        # An op can only name a graph that was read before, so no graph can hold itself.
        self.graphs: list[Graph] = []
        for table in root.tables("Graphs", "Graph"):
            self.graphs.append(self.graph(table))

    @staticmethod
    def tensor_type(table: Table) -> tuple[str, Any, Layout]:
        dtype, layout = DATA_TYPES[table.scalar("Dtype")], LAYOUTS[table.scalar("Layout")]
        return dtype, _dims(table, "Shape"), layout

    def tensor(self, table: Table) -> Tensor:
        (dtype, shape, layout), offset = self.types[table.scalar("Type")], table.scalar("Offset")
        data = None if offset < 0 else np.ndarray(shape, numpy_dtype(dtype), self.weights, offset)
        return Tensor(table.text("Name"), dtype, shape, layout, data)

    def graph(self, table: Table) -> Graph:
        nodes = [self.node(node) for node in table.tables("Nodes", "Node")]
        inputs, outputs = self.references(table, "Inputs"), self.references(table, "Outputs")
        return Graph(list(inputs), nodes, list(outputs), tuple(table.texts("Defines")))

    def node(self, table: Table) -> Node:
        inputs, outputs = self.references(table, "Inputs"), self.references(table, "Outputs")
        op = self.op(table.scalar("Op"))
        return Node(op, inputs, outputs, table.text("Name"), tuple(table.texts("Defines")))

    def references(self, table: Table, field: str) -> tuple[Tensor, ...]:
        return tuple(map(self.tensors.__getitem__, table.numbers(field, "I")))

    def op(self, index: int) -> ops.Op:
        if index not in self.ops:
            table = self.op_tables[index]
            op = self.parameters(table, "Parameters", _OPS[table.scalar("ParametersType")])
            if op is None:
                raise ValueError("an op has no parameters")
            self.ops[index] = op
        return self.ops[index]

    def parameters(self, owner: Table, field: str, kind: type[ops.Op]) -> ops.Op | None:
        table = owner.table(field, kind.__name__)
        if table is None:
            return None
        return kind(**{each.name: self.field(table, each) for each in FIELDS[kind]})

    def field(self, table: Table, field: Field) -> Any:
        match field.kind:
            case Kind.SCALAR:
                return field.type(table.scalar(field.accessor))
            case Kind.MEMBER:
                return field.members[table.scalar(field.accessor)]
            case Kind.INTEGERS:
                return table.numbers(field.accessor, "q")
            case Kind.FLOATS:
                return table.numbers(field.accessor, "d")
            case Kind.DIM:
                return read_dim(table.text(field.accessor))
            case Kind.DIMS:
                return _dims(table, field.accessor)
            case Kind.ACTIVATION:
                return self.parameters(table, field.accessor, ops.Activation)
            case Kind.GRAPH:
                return self.graphs[table.scalar(field.accessor)]
