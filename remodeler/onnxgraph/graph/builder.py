"""Builds new nodes for a graph, spelt for its own opset."""

from __future__ import annotations

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from remodeler.dims import Dim, never_below, symbol
from remodeler.dims.expr import Call, terms_of
from remodeler.onnxgraph.file.dtypes import USUAL
from remodeler.onnxgraph.file.protos import GraphProto, NodeProto, TensorProto, helper, numpy_helper
from remodeler.onnxgraph.graph.names import Names

OLDEST_OPSET = 7  # the first with NumPy's broadcasting
# The ops that are added to graphs, and came later.
SINCE = {"Expand": 8, "Where": 9, "ConstantOfShape": 9, "GatherElements": 11, "Round": 11}
SINCE |= {"Range": 11, "GatherND": 11, "ScatterND": 11, "NonMaxSuppression": 11}
_OPS = {"//": "Div", "%": "Mod", "min": "Min", "max": "Max"}


def element_type(dtype: str) -> int:
    return USUAL.get(dtype) or helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class NodeBuilder:
    """Collects new nodes and constants. Asked for the same one twice, it makes it once."""

    def __init__(self, names: Names, opset: int) -> None:
        self.names, self.opset = names, opset
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._made: MutableMapping[Hashable, str] = {}

    def add(self, op: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        key = op, inputs, repr(attributes)
        if output is not None or key not in self._made:
            self._made[key] = self.append(op, inputs, output, **attributes)
        return self._made[key]

    def append(
        self, op: str, inputs: Sequence[str], output: str | None = None, **attributes: Any
    ) -> str:
        name = self.names.fresh(f"remodeler/{op}")
        output = output or self.names.fresh(f"{name}_output")
        self.nodes.append(helper.make_node(op, inputs, [output], name, **attributes))
        return output

    def constant(self, values: Any, dtype: str | int = "int64", output: str | None = None) -> str:
        """`dtype` is NumPy's name, or ONNX's number."""
        kind = helper.tensor_dtype_to_np_dtype(dtype) if isinstance(dtype, int) else dtype
        array = np.array(values, kind)
        key = array.dtype.name, array.shape, array.tobytes()
        if output is not None or key not in self._made:
            self._made[key] = self._store(array, output)
        return self._made[key]

    def _store(self, array: NDArray[Any], output: str | None) -> str:
        output = output or self.names.fresh("remodeler/constant")
        self.constants.append(numpy_helper.from_array(array, output))
        return output

    def add_to(self, graph: GraphProto) -> None:
        """At its end, so the nodes are yet to be sorted. Each constant gets a node too."""
        graph.node.extend(
            helper.make_node("Constant", [], [t.name], value=t) for t in self.constants
        )
        graph.node.extend(self.nodes)

    def arithmetic(self, op: str, a: str, b: str) -> str:
        """On int64, also where an older opset lacks the op. `Mod` takes the divisor's sign."""
        if op in ("Min", "Max") and self.opset < 9:  # which compares no integers
            ends = self.add("Add", a, b), self.add("Abs", self.add("Sub", a, b))
            twice = self.add("Sub" if op == "Min" else "Add", *ends)
            return self.add("Div", twice, self.constant(2))
        if op in ("Min", "Max") and self.opset < 12:  # which took floats only
            return self.add("Where", self.add("Less", a, b), *((a, b) if op == "Min" else (b, a)))
        if op == "Mod" and self.opset < 10:

            def rest(top: str) -> str:
                return self.add("Sub", top, self.add("Mul", self.add("Div", top, b), b))

            return rest(self.add("Add", rest(a), b))
        return self.add(op, a, b)

    def computed(self, dim: Dim, measure: Callable[[Dim], str | None]) -> str:
        """A dim's value, in a tensor of shape [1].

        `measure` gives that of each symbol, and of any larger part that can be read from a shape.
        """
        if isinstance(dim, int):
            return self.constant([dim])
        if (value := measure(dim)) is not None:
            return value
        terms = []
        for monomial, scale in terms_of(dim):
            factors = [self._factor(factor, measure) for factor in monomial]
            if scale != 1 or not factors:
                factors.append(self.constant([scale]))
            terms.append(reduce(partial(self.add, "Mul"), factors))
        return reduce(partial(self.add, "Add"), terms)

    def _factor(self, factor: str, measure: Callable[[Dim], str | None]) -> str:
        if (value := measure(symbol(factor))) is not None:
            return value
        assert isinstance(factor, Call), f"the size {factor} cannot be read"
        values = [self.computed(arg, measure) for arg in factor.args]
        if factor.op == "//" and not never_below(factor.args[0], 0):  # `Div` rounds towards zero
            values[0] = self.add("Sub", values[0], self.arithmetic("Mod", *values))
        return reduce(partial(self.arithmetic, _OPS[factor.op]), values)

    def cast(self, value: str, dtype: str, output: str | None = None) -> str:
        return self.add("Cast", value, to=element_type(dtype), output=output)

    def clip(self, value: str, least: float, greatest: float) -> str:
        """On float32."""
        if self.opset < 11:
            return self.add("Clip", value, min=float(least), max=float(greatest))
        return self.add("Clip", value, *(self.constant(n, "float32") for n in (least, greatest)))

    def kept_or(
        self, value: str, dtype: str, condition: str, other: int, output: str | None = None
    ) -> str:
        """The integers of `value` where the condition holds, and `other` elsewhere."""
        filler = self.constant(other, dtype)
        if self.opset >= SINCE["Where"]:
            return self.add("Where", condition, value, filler, output=output)
        kept = self.add("Mul", value, self.cast(condition, dtype))
        filled = self.add("Mul", filler, self.cast(self.add("Not", condition), dtype))
        return self.add("Add", kept, filled, output=output)

    def with_axes(self, op: str, value: str, axes: Sequence[int], output: str | None = None) -> str:
        """Squeeze or Unsqueeze."""
        if self.opset < 13:
            return self.add(op, value, axes=list(axes), output=output)
        return self.add(op, value, self.constant(axes), output=output)

    def reduced(
        self, op: str, value: str, axis: int, *, keeps: bool = False, output: str | None = None
    ) -> str:
        if self.opset < (13 if op == "ReduceSum" else 18):
            return self.add(op, value, axes=[axis], keepdims=int(keeps), output=output)
        return self.add(op, value, self.constant([axis]), keepdims=int(keeps), output=output)

    def top(self, value: str, axis: int, count: int) -> tuple[str, str]:
        """The greatest values in order, and their indices."""
        if self.opset < 10:
            values = self.add("TopK", value, axis=axis, k=count)
        else:
            values = self.add("TopK", value, self.constant([count]), axis=axis)
        node = next(node for node in self.nodes if node.output[0] == values)
        if len(node.output) == 1:
            node.output.append(self.names.fresh(f"{node.name}_indices"))
        return values, node.output[1]
