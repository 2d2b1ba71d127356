"""Builds a graph node by node, with each output typed by its op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from remodeler.dims import Dim, symbol
from remodeler.ir import ops
from remodeler.ir.dtypes import STORAGE_ONLY, numpy_dtype
from remodeler.ir.graph import Array, Layout, Node, Tensor
from remodeler.ir.ops.algebra import Reduction
from remodeler.ir.ops.base import need, with_axis
from remodeler.ir.ops.elementwise import BinaryFunction, UnaryFunction

# A number takes the dtype of the tensor beside it.
Operand: TypeAlias = Tensor | float

_MOVES = (ops.Cast, ops.Reshape, ops.Transpose, ops.Expand, ops.Concat)


def constant(data: Array, name: str = "constant", layout: Layout = Layout.PLAIN) -> Tensor:
    data = np.asarray(data)
    return Tensor(name, data.dtype.name, data.shape, layout, data)


def literal(value: Any, dtype: str) -> Tensor:
    return constant(np.array(value, numpy_dtype(dtype)))


class Builder:
    """The methods named for an op emit nothing where it would change nothing."""

    def __init__(
        self, simplify: Callable[[Dim], Dim] = lambda dim: dim, serials: Iterator[int] | None = None
    ) -> None:
        self.nodes: list[Node] = []
        self.name = ""  # given to the nodes that follow
        self.simplify = simplify
        self.serials = serials or count(1)  # shared with the builders of subgraphs

    def new_symbol(self) -> str:
        return f"size{next(self.serials)}"  # a contract's symbols are upper case

    def node(self, op: ops.Op, *inputs: Tensor, types: Sequence[ops.Type] | None = None) -> Node:
        """Emit a node. `types` are its outputs', where more is known than the op can tell."""
        inferred = op.infer(inputs)
        if not isinstance(op, _MOVES):
            for dtype in STORAGE_ONLY.intersection(x.dtype for x in inputs):
                need(False, f"{dtype} can be stored and cast, but not computed with")
        defines: list[str] = []

        def settled(dim: Dim | None) -> Dim:
            if dim is not None:
                return self.simplify(dim)
            defines.append(self.new_symbol())
            return symbol(defines[-1])

        layout = _layout(op, inputs)
        outputs = tuple(
            Tensor(
                self.name,
                dtype,
                tuple(map(settled, shape)),
                layout if len(shape) == 4 else Layout.PLAIN,
            )
            for dtype, shape in types or inferred
        )
        self.nodes.append(Node(op, inputs, outputs, self.name, tuple(defines)))
        return self.nodes[-1]

    def emit(self, op: ops.Op, *inputs: Tensor) -> Tensor:
        return self.node(op, *inputs).outputs[0]

    def unary(self, function: UnaryFunction, x: Tensor) -> Tensor:
        return self.emit(ops.Unary(function), x)

    def binary(self, function: BinaryFunction, a: Operand, b: Operand) -> Tensor:
        """Broadcasts as NumPy does."""
        return self.emit(ops.Binary(function), *self._aligned(_tensors(a, b)))

    def add(self, a: Operand, b: Operand) -> Tensor:
        return self.binary("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Tensor:
        return self.binary("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> Tensor:
        return self.binary("mul", a, b)

    def div(self, a: Operand, b: Operand) -> Tensor:
        return self.binary("div", a, b)

    def select(self, condition: Tensor, a: Operand, b: Operand) -> Tensor:
        return self.emit(ops.Select(), *self._aligned([condition, *_tensors(a, b)]))

    def _aligned(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        rank = max(x.rank for x in tensors)
        return [self.with_rank(x, rank) if x.rank else x for x in tensors]

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x if x.dtype == dtype else self.emit(ops.Cast(dtype), x)

    def widened(self, x: Tensor) -> Tensor:
        """In a float in which squares and long sums neither overflow nor lose their small terms."""
        return self.cast(
            x, "float32" if x.dtype in ("float16", "bfloat16", "float32") else "float64"
        )

    def reshape(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        op = ops.Reshape(tuple(map(self.simplify, shape)))
        if op.shape == x.shape:
            return x
        if x.data is not None and not any(op.dims()):
            op.infer([x])
            return constant(x.data.reshape(op.shape), x.name)  # type: ignore[arg-type]
        return self.emit(op, x)

    def with_rank(self, x: Tensor, rank: int) -> Tensor:
        """With axes of size 1 in front."""
        return self.reshape(x, (1,) * (rank - x.rank) + x.shape)

    def along(self, vector: Tensor, axis: int, rank: int) -> Tensor:
        """A vector, shaped to broadcast along one axis of a tensor of this rank."""
        need(vector.rank == 1, f"`{vector.name}` must be a vector")
        return self.reshape(vector, with_axis((1,) * rank, axis, vector.shape[0]))

    def squeeze(self, x: Tensor, *axes: int) -> Tensor:
        return self.reshape(x, [dim for axis, dim in enumerate(x.shape) if axis not in axes])

    def unsqueeze(self, x: Tensor, axis: int) -> Tensor:
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        if list(order) == list(range(x.rank)):
            return x
        return self.emit(ops.Transpose(tuple(order)), x)

    def move_axis(self, x: Tensor, source: int, target: int) -> Tensor:
        order = [axis for axis in range(x.rank) if axis != source]
        order.insert(target, source)
        return self.transpose(x, order)

    def expand(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        x, shape = self.with_rank(x, len(shape)), tuple(map(self.simplify, shape))
        return x if x.shape == shape else self.emit(ops.Expand(shape), x)

    def slice(self, x: Tensor, axis: int, start: Dim, length: Dim, step: int = 1) -> Tensor:
        start, length = self.simplify(start), self.simplify(length)
        if (start, length, step) == (0, x.shape[axis], 1):
            return x
        return self.emit(ops.Slice(axis, start, length, step), x)

    def pick(self, x: Tensor, axis: int, index: Dim) -> Tensor:
        """One position of an axis, without that axis."""
        return self.squeeze(self.slice(x, axis, index, 1), axis)

    def flip(self, x: Tensor, axis: int) -> Tensor:
        return self.slice(x, axis, x.shape[axis] - 1, x.shape[axis], -1)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return tensors[0] if len(tensors) == 1 else self.emit(ops.Concat(axis), *tensors)

    def pad(
        self, x: Tensor, before: Sequence[Dim], after: Sequence[Dim], value: Operand = 0
    ) -> Tensor:
        if not any((*before, *after)):
            return x
        return self.emit(ops.Pad("constant", tuple(before), tuple(after)), *_tensors(x, value))

    def reduce(self, function: Reduction, x: Tensor, axes: Sequence[int]) -> Tensor:
        return self.emit(ops.Reduce(function, tuple(sorted(axes))), x) if axes else x

    def iota(self, length: Dim, axis: int = 0, rank: int = 1) -> Tensor:
        return self.along(self.emit(ops.Iota(self.simplify(length))), axis, rank)

    def dims(self, values: Sequence[Dim]) -> Tensor:
        op = ops.Dims(tuple(map(self.simplify, values)))
        return self.emit(op) if any(op.dims()) else literal(op.values, "int64")

    def scalar(self, dim: Dim, dtype: str = "int64") -> Tensor:
        return self.cast(self.reshape(self.dims([dim]), ()), dtype)

    def measure(self, x: Tensor, signed: bool = False) -> Dim:
        """A tensor of one element as a dim. Unless it is `signed`, a negative one counts as 0."""
        node = self.node(ops.Measure(), self.cast(self.reshape(x, ()), "int64"))
        node.defines = tuple(self.new_symbol() for _ in range(1 + signed))
        above, *below = map(symbol, node.defines)
        return above - sum(below)


def _layout(op: ops.Op, inputs: Sequence[Tensor]) -> Layout:
    if isinstance(op, ops.Windowed):
        return Layout.NHWC if op.channels_last else Layout.NCHW
    images = (x.layout for x in inputs if op.keeps_axes and x.layout is not Layout.PLAIN)
    return next(images, Layout.PLAIN)


def _tensors(a: Operand, b: Operand) -> list[Tensor]:
    dtype = next(x.dtype for x in (a, b) if isinstance(x, Tensor))
    return [x if isinstance(x, Tensor) else literal(x, dtype) for x in (a, b)]
