"""Builds the nodes of the batched graph, and the sizes that they need at run time."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from remodeler.dims import Dim, name_of
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.places import Place, quotient
from remodeler.onnxgraph.file.protos import GraphProto, TensorProto, ValueInfoProto
from remodeler.onnxgraph.graph.builder import SINCE, NodeBuilder
from remodeler.onnxgraph.graph.names import Names
from remodeler.onnxgraph.shapes.values import Shape

# A number, or the name of an int64 tensor of shape [1].
Size: TypeAlias = int | str


@dataclass
class Shared:
    """What all graphs of one rewrite have in common."""

    names: Names
    opset: int
    rows: Dim  # how many there are at run time
    baked: int  # how many the original has
    is_static: bool  # whether the rows are the only dynamic size
    stored: dict[str, TensorProto] = field(default_factory=dict)  # new and old, by name
    literals: dict[str, TensorProto] = field(default_factory=dict)  # of Constant nodes
    from_inputs: set[str] = field(default_factory=set)  # computed from inputs that have no rows
    constants: dict[Hashable, str] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)  # by the name of a new node
    serials: count[int] = field(default_factory=count)

    def tensor(self, name: str) -> TensorProto | None:
        return self.stored.get(name, self.literals.get(name))


class Builder(NodeBuilder):
    """Asked for the same node twice, it makes it once. What nothing reads is pruned later."""

    def __init__(self, shared: Shared, outer: Builder | None = None) -> None:
        super().__init__(shared.names, shared.opset)
        self.shared, self.rows, self.baked = shared, shared.rows, shared.baked
        self._made: ChainMap[Hashable, str] = outer._made.new_child() if outer else ChainMap()
        self._sizes: ChainMap[Dim, Callable[[Builder], str]] = (
            outer._sizes.new_child() if outer else ChainMap()
        )
        self._views: dict[str, tuple[str, Shape]] = outer._views if outer else {}

    def inner(self) -> Builder:
        """For a subgraph, which sees all that this one has made so far."""
        return Builder(self.shared, self)

    def graph(
        self, inputs: dict[str, tuple[int, Any]], outputs: list[tuple[str, int]]
    ) -> GraphProto:
        """The nodes as a subgraph. An input has a type and a shape, and an output a type."""
        results = [(self.append("Identity", [name]), dtype) for name, dtype in outputs]
        return helper.make_graph(
            self.nodes,
            self.fresh("body"),
            [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
            [
                helper.make_tensor_value_info(name, dtype, None)
                if dtype
                else ValueInfoProto(name=name)
                for name, dtype in results
            ],
        )

    def fresh(self, hint: str) -> str:
        return self.shared.names.fresh(f"batch/{hint}_{next(self.shared.serials)}")

    def append(
        self, op: str, inputs: Sequence[str], output: str | None = None, **attributes: Any
    ) -> str:
        if self.opset < SINCE.get(op, 1):
            raise NoRule(f"opset {self.opset} has no {op}")
        name = self.fresh(op)
        self.nodes.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name

    def _store(self, array: NDArray[Any], output: str | None) -> str:
        """In the main graph, where every subgraph sees it."""
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self.shared.constants:
            name = self.shared.constants[key] = self.fresh("constant")
            self.shared.stored[name] = numpy_helper.from_array(array, name)
        return self.shared.constants[key]

    def grown(self, shape: Shape, place: Place | None) -> Shape:
        """The shape in the new graph, of a tensor that has this one in the original."""
        if place is None:
            return shape
        before, after = shape[: place.axis], shape[place.axis :]
        if place.added:
            return (*before, self.rows, *after)
        return (*before, after[0] // self.baked * self.rows, *after[1:])

    def learn(self, name: str, shape: Shape, place: Place | None) -> None:
        """Note that the sizes of this tensor can be read from it."""
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int) and dim not in self._sizes:
                self._sizes[dim] = lambda b, axis=axis: b._measure(name, axis, place)  # type: ignore[misc]

    def learn_element(self, dim: Dim, vector: str, index: int) -> None:
        self._sizes.setdefault(dim, lambda builder: builder.element(vector, index))

    def _measure(self, name: str, axis: int, place: Place | None) -> str:
        size = self.element(self.add("Shape", name), place.shifted(axis) if place else axis)
        if place and not place.added and place.axis == axis:
            return self._name(
                self.times(self.add("Div", size, self._name(self.count())), self.baked)
            )
        return size

    def element(self, vector: str, index: int) -> str:
        return self.add("Gather", vector, self.constant([index]))

    def count(self) -> Size:
        return self.size(self.rows)

    def scalar(self, size: Size) -> str:
        if isinstance(size, int):
            return self.constant(size)
        return self.add("Gather", size, self.constant(0))

    def row_numbers(self, count: Size | None = None) -> str:
        count = count or self.count()
        if self.opset >= 11:
            return self.add("Range", self.constant(0), self.scalar(count), self.constant(1))
        one = numpy_helper.from_array(np.ones(1, np.float32))
        ones = self.add("ConstantOfShape", self._name(count), value=one)
        return self.add("Gather", self.add("NonZero", ones), self.constant(0))

    def size(self, dim: Dim) -> Size:
        return dim if isinstance(dim, int) else self.computed(dim, self._known_size)

    def _known_size(self, dim: Dim) -> str | None:
        if dim in self._sizes:
            return self._sizes[dim](self)
        if dim != self.rows and (each := quotient(dim, self.rows)) is not None:
            return self._name(self.times(self.count(), self.size(each)))
        if name_of(dim):
            raise NoRule(f"the size {dim} cannot be computed")
        return None

    def times(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return b if a == 1 else a if b == 1 else self.add("Mul", self._name(a), self._name(b))

    def _name(self, size: Size) -> str:
        return self.constant([size]) if isinstance(size, int) else size

    def vector(self, sizes: Sequence[Size]) -> str:
        parts: list[str] = []
        for is_number, group in groupby(sizes, lambda size: isinstance(size, int)):
            run = list(group)
            parts += [self.constant(run)] if is_number else map(self._name, run)
        if len(parts) > 1:
            return self.add("Concat", *parts, axis=0)
        return parts[0] if parts else self.constant([])

    def reshape(self, name: str, source: Shape, target: Shape) -> str:
        """Both shapes are those of the new graph. A chain of reshapes comes out as one."""
        if source == target:
            return name
        name, source = self._views.get(name, (name, source))
        if source == target:
            return name
        if self.shared.is_static and 0 not in target and _dynamic_count(target) == 1:
            sizes = [dim if isinstance(dim, int) else -1 for dim in target]
            result = self.add("Reshape", name, self.constant(sizes))
        else:
            result = self.pin(name, target)
        self._views[result] = name, source
        return result

    def pin(self, name: str, target: Shape) -> str:
        """A reshape that spells out every size, so that it fails on a tensor of another size."""
        sizes = self.vector([self.size(dim) for dim in target])
        if self.opset >= 14:
            return self.add("Reshape", name, sizes, allowzero=1)
        if 0 in target:
            raise NoRule(f"opset {self.opset} cannot reshape an empty tensor")
        return self.add("Reshape", name, sizes)


def _dynamic_count(shape: Shape) -> int:
    return sum(not isinstance(dim, int) for dim in shape)
