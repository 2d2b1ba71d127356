"""Maps the values of one original graph to those of the batched graph."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from typing import Any

from onnx import helper

from remodeler.dims import symbols_of
from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.places import Operand
from remodeler.onnxgraph.editing.batching.row_loops import RowLoops
from remodeler.onnxgraph.file.protos import NodeProto
from remodeler.onnxgraph.graph.nodes import Body, OnnxNode
from remodeler.onnxgraph.shapes.infer import GraphShapes
from remodeler.onnxgraph.shapes.values import Shape, Tensor, TensorList, Value


class BatchScope:
    def __init__(
        self, build: Builder, body: Body, shapes: GraphShapes, outer: BatchScope | None = None
    ) -> None:
        self.build, self.body, self.inferred, self.outer = build, body, shapes, outer
        self.shapes: ChainMap[str, Value] = ChainMap(
            shapes.values, *outer.shapes.maps if outer else ()
        )
        self.values: dict[str, Operand] = {}
        self.read = Counter(name for step in body.steps for name in step.reads if name)
        self.read.update(info.name for info in body.graph.output)
        # The symbols whose size is the same in every row.
        self.regular: set[str] = set(outer.regular if outer else ())
        self.loops = RowLoops(self)
        self._kept_names: set[str] = set()

    def inner(self, step: OnnxNode, attribute: str, build: Builder) -> BatchScope:
        shapes = self.inferred.subgraphs.get((step.index, attribute))
        if shapes is None or step.bodies[attribute].graph.sparse_initializer:
            raise NoRule(f"the shapes in its `{attribute}` are not known")
        for name in step.reads:  # their loops belong in this graph, before the node
            if name:
                self.operand(name)
        return BatchScope(build, step.bodies[attribute], shapes, self)

    def outputs(self) -> list[Operand]:
        return [self.operand(info.name) for info in self.body.graph.output]

    def owner(self, name: str) -> BatchScope:
        is_here = name in self.values or name in self.loops.waiting
        return self if is_here or self.outer is None else self.outer.owner(name)

    def varies(self, name: str) -> bool:
        owner = self.owner(name)
        return name not in owner.values or owner.values[name].place is not None

    def operand(self, name: str) -> Operand:
        owner = self.owner(name)
        if name not in owner.values:
            owner.loops.make(name)
        return owner.values[name]

    def shape(self, name: str) -> Shape | None:
        value = self.shapes.get(name)
        return value.shape if isinstance(value, Tensor) else None

    def is_regular(self, name: str) -> bool:
        """Whether it is a tensor whose shape is known to be the same in every row."""
        shape = self.shape(name)
        return shape is not None and all(symbols_of(dim) <= self.regular for dim in shape)

    def define(self, name: str, operand: Operand) -> None:
        self.values[name] = operand
        if not operand.is_list:
            self.regular.update(*map(symbols_of, operand.shape))
            self.build.learn(operand.name, operand.shape, operand.place)

    def shared_value(self, name: str, new_name: str) -> Operand:
        """A value that is the same for all rows."""
        is_list = isinstance(self.shapes.get(name), TensorList)
        return Operand(new_name, self.shape(name) or (), None, is_list)

    def emit(
        self, step: OnnxNode, inputs: Sequence[str], attributes: Mapping[str, Any]
    ) -> list[str]:
        node = NodeProto()
        node.CopyFrom(step.proto)
        node.input[:] = inputs
        node.output[:] = outputs = [name and self._new_name(name) for name in step.outputs]
        if node.name and outputs != step.outputs:
            node.name = self.build.fresh(node.name)
        for position in reversed(range(len(node.attribute))):
            if node.attribute[position].name in attributes:
                del node.attribute[position]
        given = {name: value for name, value in attributes.items() if value is not None}
        node.attribute.extend(helper.make_attribute(*entry) for entry in given.items())
        self.build.nodes.append(node)
        return outputs

    def _new_name(self, name: str) -> str:
        """The main graph keeps its names. Those of a subgraph need not be unique."""
        if self.outer or name in self._kept_names:
            return self.build.fresh(name)
        self._kept_names.add(name)
        return name
