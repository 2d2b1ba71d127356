"""Lets a formula over ONNX values be written with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from remodeler.dims import Dim
from remodeler.onnxgraph.graph.builder import NodeBuilder

Size: TypeAlias = Callable[[Dim], str]  # a value of shape [1] that holds the dim


@dataclass(frozen=True)
class Value:
    """A number beside it becomes a constant of its `dtype`."""

    nodes: NodeBuilder
    name: str
    dtype: str

    def op(self, op: str, *others: Any, dtype: str | None = None, **attributes: Any) -> Value:
        name = self.nodes.add(op, self.name, *map(self._operand, others), **attributes)
        return Value(self.nodes, name, dtype or self.dtype)

    def _operand(self, other: Any) -> str:
        if isinstance(other, Value | str):
            return other if isinstance(other, str) else other.name
        return self.nodes.constant(other, self.dtype)

    def __add__(self, other: Value | float) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.op("Sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        """On integers it rounds towards zero."""
        return self.op("Div", other)

    def __lt__(self, other: Value | float) -> Value:
        return self.op("Less", other, dtype="bool")

    def __gt__(self, other: Value | float) -> Value:
        return self.op("Greater", other, dtype="bool")

    def clipped(self, least: Value | float, greatest: Value | float | None = None) -> Value:
        name = self.name
        for op, end in (("Max", least), ("Min", greatest)):
            if end is not None:
                write = self.nodes.arithmetic if self.dtype == "int64" else self.nodes.add
                name = write(op, name, self._operand(end))
        return Value(self.nodes, name, self.dtype)

    def kept_or(self, condition: Value, other: Value | float) -> Value:
        name = self.nodes.add("Where", condition.name, self.name, self._operand(other))
        return Value(self.nodes, name, self.dtype)

    def cast(self, dtype: str) -> Value:
        return (
            self
            if dtype == self.dtype
            else Value(self.nodes, self.nodes.cast(self.name, dtype), dtype)
        )

    def reduced(self, op: str, axis: int, *, keeps: bool = False) -> Value:
        return Value(self.nodes, self.nodes.reduced(op, self.name, axis, keeps=keeps), self.dtype)

    def unsqueezed(self, axis: int) -> Value:
        return Value(self.nodes, self.nodes.with_axes("Unsqueeze", self.name, [axis]), self.dtype)

    def reshaped(self, size: Size, *dims: Dim) -> Value:
        if all(isinstance(dim, int) for dim in dims):
            return self.op("Reshape", self.nodes.constant(dims))
        return self.op("Reshape", self.nodes.add("Concat", *map(size, dims), axis=0))

    def named(self, output: str | None) -> str:
        """Its name, once it is the given one."""
        return self.nodes.add("Identity", self.name, output=output) if output else self.name
