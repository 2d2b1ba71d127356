"""Builds the nodes that compute an input which has left the boundary."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from remodeler.contracts.readings import AXIS_SIZE
from remodeler.dims import Dim, name_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import Fill, Shape, TensorSignature
from remodeler.onnxgraph.file.protos import numpy_helper
from remodeler.onnxgraph.graph.builder import NodeBuilder

_LARGEST_STORED = 1024  # elements; a larger constant is cheaper as a node than in the file


class Fills:
    """`inner` names each of the model's inputs, as its own nodes read it."""

    def __init__(self, nodes: NodeBuilder, plan: SubnetPlan, inner: Sequence[str]) -> None:
        self.nodes, self.plan = nodes, plan
        self.readings = {reading.symbol: reading for reading in plan.readings}
        pairs = [
            (name, own)
            for name, own in zip(inner, plan.inputs, strict=True)
            if own.slot is not None
        ]
        # Values whose shapes are there to be read: at the boundary, and with their axes put back.
        self.shapes: dict[str, Shape] = {t.name: t.shape for t in plan.final.inputs}
        self.shapes |= {name: own.inner.shape for name, own in pairs}

    def make(self, fill: Fill, inner: TensorSignature, output: str) -> None:
        shape, dtype = [dim or 0 for dim in inner.shape], inner.dtype
        static = [dim for dim in shape if isinstance(dim, int)]
        is_small = len(static) == len(shape) and prod(static) <= _LARGEST_STORED
        value: Any = fill.constant if fill.size is None else fill.size
        if fill.size is not None and not isinstance(value, int):
            self._bound(value, shape, static if is_small else None, dtype, output)
        elif is_small:
            self.nodes.constant(np.broadcast_to(np.array(value, dtype), static), dtype, output)
        elif np.size(value) == 1 and dtype != "bfloat16":  # `ConstantOfShape` learnt it late
            one = numpy_helper.from_array(np.array(value, dtype).reshape(1))
            self.nodes.add("ConstantOfShape", self._shape(shape), value=one, output=output)
        else:
            self.nodes.add(
                "Expand", self.nodes.constant(value, dtype), self._shape(shape), output=output
            )

    def _bound(
        self, size: Dim, shape: list[Dim], static: list[int] | None, dtype: str, output: str
    ) -> None:
        reading = self.readings[str(size)]
        source = self.plan.final.inputs[reading.slot].name
        last = output if dtype == "int64" else None
        if static is None:
            value = self.nodes.add("Expand", self.size(size), self._shape(shape), output=last)
        else:
            value = self._axis(source, reading.axis, static, last)
        if last is None:
            self.nodes.cast(value, dtype, output)

    def _axis(
        self, value: str, axis: int, shape: Sequence[int] = (1,), output: str | None = None
    ) -> str:
        """A tensor of that shape, full of the size of one axis."""
        if list(shape) == [1] and len(self.shapes[value]) == 1:
            return self.nodes.add("Shape", value, output=output)
        if list(shape) == [1] and self.nodes.opset >= 15:
            return self.nodes.add("Shape", value, start=axis, end=axis + 1, output=output)
        indices = self.nodes.constant(np.full(shape, axis))
        return self.nodes.add("Gather", self.nodes.add("Shape", value), indices, output=output)

    def _shape(self, dims: list[Dim]) -> str:
        if all(isinstance(dim, int) for dim in dims):
            return self.nodes.constant(dims)
        if twin := next((name for name, shape in self.shapes.items() if list(shape) == dims), None):
            return self.nodes.add("Shape", twin)
        if len(dims) == 1:
            return self.size(dims[0])
        for name, shape in self.shapes.items():
            if all(dim in shape for dim in dims):
                indices = self.nodes.constant([shape.index(dim) for dim in dims])
                return self.nodes.add("Gather", self.nodes.add("Shape", name), indices)
        return self.nodes.add("Concat", *map(self.size, dims), axis=0)

    def size(self, dim: Dim, axis_size: str = "") -> str:
        """The dim's value, in a tensor of shape [1]."""

        def measure(part: Dim) -> str | None:
            if (name := name_of(part)) is None:
                owners = (value for value, shape in self.shapes.items() if part in shape)
                return next((self._axis(v, self.shapes[v].index(part)) for v in owners), None)
            if name == AXIS_SIZE:
                return axis_size
            reading = self.readings[name]
            source = self.plan.final.inputs[reading.slot].name
            return self.size(reading.formula, self._axis(source, reading.axis))

        return self.nodes.computed(dim, measure)
