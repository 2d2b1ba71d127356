"""The walk over one graph: each node is copied, given to its rule, or left for a loop over rows."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from typing import Any

from onnx import helper

from remodeler.appliers.onnx.naming import rename
from remodeler.dims import symbols_of
from remodeler.editing.batching.builder import Builder
from remodeler.editing.batching.errors import NeedsGroups, NoRule
from remodeler.editing.batching.node import Node
from remodeler.editing.batching.places import Operand
from remodeler.editing.batching.registry import MICROSOFT, find_rule
from remodeler.editing.batching.row_loops import RowLoops
from remodeler.onnxfile.protos import NodeProto, TensorProto
from remodeler.onnxfile.walk import subgraphs
from remodeler.shapes.dtypes import BOOL, INT32, INT64
from remodeler.shapes.infer import GraphShapes
from remodeler.shapes.registry import canonical_domain
from remodeler.shapes.steps import Body, Step
from remodeler.shapes.values import Shape, Tensor, TensorList, Value

# Each row must get numbers of its own from these, whatever their inputs are.
_RANDOM = ("Bernoulli", "Multinomial", "Random")
_ONE_SCALE = {(MICROSOFT, "DynamicQuantizeMatMul"), (MICROSOFT, "DynamicQuantizeLSTM")}


class Scope:
    def __init__(
        self, build: Builder, body: Body, shapes: GraphShapes, outer: Scope | None = None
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

    def inner(self, step: Step, attribute: str, build: Builder) -> Scope:
        shapes = self.inferred.subgraphs.get((step.index, attribute))
        if shapes is None or step.bodies[attribute].graph.sparse_initializer:
            raise NoRule(f"the shapes in its `{attribute}` are not known")
        for name in step.reads:  # their loops belong in this graph, before the node
            if name:
                self.operand(name)
        return Scope(build, step.bodies[attribute], shapes, self)

    def run(self, inputs: Mapping[str, Operand]) -> None:
        graph, stored = self.body.graph, self.build.shared.stored
        for tensor in graph.initializer:
            name = tensor.name
            if self.outer:  # it moves to the main graph
                name, original, tensor = self.build.fresh("stored"), tensor, TensorProto()
                tensor.CopyFrom(original)
                self.values[tensor.name], tensor.name = Operand(name, tuple(tensor.dims)), name
            else:
                self.values[name] = Operand(name, tuple(tensor.dims))
            stored[name] = tensor
        for sparse in graph.sparse_initializer:
            self.values[sparse.values.name] = Operand(sparse.values.name, tuple(sparse.dims))
        for name, operand in inputs.items():
            self.define(name, operand)
        for step in self.body.steps:
            try:
                self._step(step)
            except NeedsGroups as need:
                need.node = need.node or step.label()
                raise

    def outputs(self) -> list[Operand]:
        return [self.operand(info.name) for info in self.body.graph.output]

    def owner(self, name: str) -> Scope:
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

    def emit(self, step: Step, inputs: Sequence[str], attributes: Mapping[str, Any]) -> list[str]:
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

    def _step(self, step: Step) -> None:
        if not _is_random(step) and not any(name and self.varies(name) for name in step.reads):
            self._copy(step)
        elif not self._is_constant(step):
            try:
                self._apply_rule(step)
            except NoRule as reason:
                if self.build.baked > 1:
                    raise NeedsGroups((step.domain, step.op_type) in _ONE_SCALE) from None
                self.loops.postpone(step, str(reason))

    def _copy(self, step: Step) -> None:
        names = {name: self.operand(name).name for name in step.reads if name}
        outputs = self.emit(step, [names.get(name, "") for name in step.inputs], {})
        node = self.build.nodes[-1]
        for _, graph in subgraphs(node) if step.bodies else ():
            rename(graph, {old: new for old, new in names.items() if old != new})
        if step.op_type == "Constant" and node.attribute[0].HasField("t"):
            self.build.shared.literals[outputs[0]] = node.attribute[0].t
        for old, new in zip(step.outputs, outputs, strict=True):
            if old:
                self.define(old, self.shared_value(old, new))

    def _is_constant(self, step: Step) -> bool:
        """Most of the shape arithmetic of a static graph has a result that inference knows."""
        value = self.shapes.get(step.outputs[0]) if len(step.outputs) == 1 else None
        if not isinstance(value, Tensor) or value.dtype not in (INT64, INT32, BOOL):
            return False
        if not value.elements or not all(isinstance(each, int) for each in value.elements):
            return False
        name = self.build.constant(value.elements, value.dtype, value.shape)
        self.define(step.outputs[0], self.shared_value(step.outputs[0], name))
        return True

    def _apply_rule(self, step: Step) -> None:
        self.loops.check_can_leave(step)
        rule = find_rule(canonical_domain(step.domain), step.op_type, self.build.opset)
        if rule is None:
            raise NoRule("its op has no batching rule")
        for name in (*step.inputs, *(self.read.keys() & step.outputs)):
            value = self.shapes.get(name)
            if name and not isinstance(value, TensorList) and self.shape(name) is None:
                raise NoRule(f"the rank of `{name}` is unknown")
        results = rule(Node(self, step))
        operands = [results] if isinstance(results, Operand) else results
        if not self.read.keys().isdisjoint(step.outputs[len(operands) :]):
            raise NoRule("its rule does not give every output")
        for name, operand in zip(step.outputs, operands, strict=False):
            if name in self.read:
                self.define(name, operand)
                self.loops.makers[name] = step


def _is_random(step: Step) -> bool:
    inner = (each for body in step.bodies.values() for each in body.steps)
    return step.op_type.startswith(_RANDOM) or any(map(_is_random, inner))
