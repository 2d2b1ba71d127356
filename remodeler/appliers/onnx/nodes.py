"""The few nodes that a boundary needs, spelt for the model's own opset."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from remodeler.appliers.onnx.naming import Names
from remodeler.onnxfile.protos import NodeProto, TensorProto, helper, numpy_helper
from remodeler.shapes.dtypes import USUAL

OLDEST_OPSET = 7  # the first with NumPy's broadcasting
# The ops that are added to graphs, and came later.
SINCE = {"Expand": 8, "Where": 9, "ConstantOfShape": 9, "GatherElements": 11, "Round": 11}


def element_type(dtype: str) -> int:
    return USUAL.get(dtype) or helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Arithmetic(ABC):
    """For whatever adds nodes: the integer ops that older opsets lack."""

    opset: int

    @abstractmethod
    def add(self, op: str, *inputs: str) -> str: ...

    def arithmetic(self, op: str, a: str, b: str) -> str:
        """On int64. `Mod` takes the divisor's sign."""
        if op in ("Min", "Max") and self.opset < 12:  # which took floats only
            return self.add("Where", self.add("Less", a, b), *((a, b) if op == "Min" else (b, a)))
        if op == "Mod" and self.opset < 10:

            def rest(top: str) -> str:
                return self.add("Sub", top, self.add("Mul", self.add("Div", top, b), b))

            return rest(self.add("Add", rest(a), b))
        return self.add(op, a, b)


class Nodes(Arithmetic):
    """Collects new nodes and constants. Asked for the same one twice, it makes it once."""

    def __init__(self, names: Names, opset: int) -> None:
        self.names, self.opset = names, opset
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._made: dict[object, str] = {}

    def add(self, op: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        key = (op, inputs, repr(attributes))
        if output is None and key in self._made:
            return self._made[key]
        name = self.names.fresh(f"remodeler/{op}")
        self._made[key] = output = output or self.names.fresh(f"{name}_output")
        self.nodes.append(helper.make_node(op, inputs, [output], name, **attributes))
        return output

    def constant(self, values: Any, dtype: str = "int64", output: str | None = None) -> str:
        array = np.array(values, dtype)
        key = (dtype, array.shape, array.tobytes())
        if output is None and key in self._made:
            return self._made[key]
        self._made[key] = output = output or self.names.fresh("remodeler/constant")
        self.constants.append(numpy_helper.from_array(array, output))
        return output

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
