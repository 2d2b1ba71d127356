"""Takes an input's cast out of the way of the nodes that can read the caller's type."""

from __future__ import annotations

import numpy as np

from remodeler.model.dtypes import FLOATS, INTEGER_RANGES
from remodeler.model.steps import Cast
from remodeler.onnxgraph.file.dtypes import INT32, INT64
from remodeler.onnxgraph.file.protos import ModelProto, TensorProto, helper, numpy_helper
from remodeler.onnxgraph.graph.builder import NodeBuilder, element_type
from remodeler.onnxgraph.graph.names import Names
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.onnxgraph.graph.ops import canonical_domain, opset_of
from remodeler.onnxgraph.graph.unused import remove, remove_unused

# These move the values of their first input, whatever its type.
_MOVES = frozenset(
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Expand Gather Split".split()  # noqa: SIM905
)
_MOVABLE = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")  # in onnxruntime
_INDEXED = frozenset(["Gather", "GatherElements", "ScatterElements"])
_COMPARISONS = frozenset(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
_INTEGER_COMPARISONS = 9  # the opset


def sink_cast(model: ModelProto, input: str, cast: Cast) -> None:
    """`cast` is the first of the steps that follow this input of the graph."""
    is_bytes = cast.saturates and cast.target == "uint8"
    if cast.source in _MOVABLE and (is_bytes or not cast.saturates):
        _Sinking(model, cast).run(input)


def _keeps_values(source: str, target: str) -> bool:
    if source in FLOATS:
        return target in ("float32", "float64") and np.can_cast(source, target)
    if source == "bool":
        return True
    if target in FLOATS:
        exact = {"float32": 2**24, "float64": 2**53}.get(target, 2**8)
        return bool(INTEGER_RANGES[source][1] < exact)
    return np.can_cast(source, target)


class _Sinking:
    def __init__(self, model: ModelProto, cast: Cast) -> None:
        self._graph, self._cast = model.graph, cast
        self._steps = ordered_nodes(self._graph.node)
        self._nodes = NodeBuilder(Names(self._graph, ()), opset_of(model) or 0)
        self._readers: dict[str, list[OnnxNode]] = {}
        for step in self._steps:
            for name in dict.fromkeys(step.reads):
                self._readers.setdefault(name, []).append(step)
        self._outputs = {info.name for info in self._graph.output}
        self._retyped: set[str] = set()

    def run(self, input: str) -> None:
        graph, cast = self._graph, self._own_cast(input)
        if cast is None:
            return
        (twin,), (result,) = cast.inputs, cast.outputs
        readers = [each for each in self._readers.get(result, ()) if self._takes(each, result)]
        if all(each.op_type in ("Shape", "Size") for each in readers):
            return
        if self._cast.saturates and self._is_float(twin):  # it lies from 0 to 255 already
            twin = self._nodes.add("Floor", twin)
        for reader in readers:
            self._give(reader, result, twin)
        self._nodes.add_to(graph)
        remove(graph.value_info, lambda info: info.name in self._retyped)
        remove_unused(graph, (info.name for info in graph.input))

    def _own_cast(self, input: str) -> OnnxNode | None:
        """Only changes of axes come before it, and the steps that keep a float within a type."""
        reached, target = {input}, element_type(self._cast.target)
        ways = {"Identity", "Unsqueeze", "Squeeze", "Transpose", "Reshape"}
        if self._cast.saturates:
            ways |= {"Cast", "Clip", "Where", "Mul", "Add", "Min", "Max"}
        for step in self._steps:
            if reached.isdisjoint(step.inputs[: None if self._cast.saturates else 1]):
                continue
            if step.op_type == "Cast" and step.attribute("to") == target:
                return step
            if step.op_type in ways:
                reached.update(step.outputs)
        return None

    def _is_float(self, name: str) -> bool:
        """Whether the last cast before this value, of those that saturate, left it a float."""
        for step in reversed(self._steps):
            if name in step.outputs:
                if step.op_type == "Cast":
                    return step.attribute("to") not in (INT32, INT64)
                name = step.inputs[step.op_type == "Where"]
        return True

    def _takes(self, step: OnnxNode, name: str) -> bool:
        """Whether it, and all that it only moves the values to, can do with the caller's type."""
        op, cast = step.op_type, self._cast
        if canonical_domain(step.domain) or step.bodies:
            return False
        places = [i for i, each in enumerate(step.inputs) if each == name]
        if op in ("Shape", "Size"):
            return True
        if op in _INDEXED and places == [1]:
            return cast.source in ("int32", "int64")
        if op in _MOVES and places == [0]:
            readers = ((r, made) for made in step.outputs for r in self._readers.get(made, ()))
            return self._outputs.isdisjoint(step.outputs) and all(self._takes(*r) for r in readers)
        if not (cast.saturates or _keeps_values(cast.source, cast.target)):
            return False
        if op == "Cast":
            kind = np.dtype(helper.tensor_dtype_to_np_dtype(step.attribute("to")))
            is_whole = cast.target not in FLOATS
            return kind.kind in "fb" or (kind.kind in "iu" and is_whole and kind.name != "int8")
        return op in _COMPARISONS and self._small_bound(step, name) is not None

    def _small_bound(self, step: OnnxNode, name: str) -> np.ndarray | None:
        """The constant that int32 ids are compared with, as in `ids != 0`."""
        if (self._cast.source, self._cast.target) != ("int32", "int64"):
            return None
        others = set(step.inputs) - {name} - {info.name for info in self._graph.input}
        stored = [tensor for tensor in self._graph.initializer if tensor.name in others]
        constants = (s for s in self._steps if s.op_type == "Constant" and s.outputs[0] in others)
        for tensor in filter(None, [*stored, *(s.attribute("value") for s in constants)]):
            is_single = set(tensor.dims) <= {1} and tensor.data_location != TensorProto.EXTERNAL
            if is_single and self._nodes.opset >= _INTEGER_COMPARISONS:
                bound = numpy_helper.to_array(tensor)
                return bound if bound.astype(np.int32) == bound else None
        return None

    def _give(self, step: OnnxNode, name: str, twin: str) -> None:
        step.proto.input[:] = [twin if each == name else each for each in step.inputs]
        if step.op_type in _COMPARISONS:
            bound = self._nodes.constant(self._small_bound(step, name), "int32")
            step.proto.input[:] = [twin if each == name else bound for each in step.inputs]
        elif step.op_type in _MOVES and step.inputs[0] == name:
            self._retyped.update(step.outputs)
            for made in step.outputs:
                for reader in self._readers.get(made, ()):
                    self._give(reader, made, made)
