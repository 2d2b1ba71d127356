"""Provides the operations with which an emitter writes NNEF statements.

It is the IR's builder, whose nodes become statements at once. So an op may be written as other ops
(`build.add`, `build.reshape`), each typed by its own rule, or as NNEF's own with `build.call`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from remodeler.backends.nnef.registry import Inexpressible, emit_function
from remodeler.backends.nnef.sizes import Sizes
from remodeler.backends.nnef.statements import (
    Fragment,
    Statement,
    joined,
    tract_type,
    value_text,
)
from remodeler.dims import Dim, Ranges, never_below, symbol
from remodeler.ir import ops
from remodeler.ir.builder import Builder, constant
from remodeler.ir.dtypes import numpy_dtype
from remodeler.ir.graph import Graph, Node, Shape, Tensor
from remodeler.ir.ops import Type
from remodeler.ir.ops.base import with_axis
from remodeler.ir.passes import constant_folding


class Emitter(Builder):
    def __init__(self, ranges: Ranges) -> None:
        """`ranges` has each symbol that the inputs' shapes give."""
        super().__init__()
        self.statements: list[Statement] = []
        self.fragments: list[Fragment] = []
        self.sizes = Sizes(self.statements, ranges, self.new_symbol)
        self.is_static = not ranges  # if so, standard NNEF is worth a detour
        self.is_rounded_later = False  # whether this node's last bit may decide a whole number
        self.regrouped: set[str] = set()  # the symbols of the axes that a reshape has made
        self.merged: set[Dim] = set()  # the sizes of the axes that a reshape has made of several
        self.requirements: list[ops.Require] = []
        self._descendants: dict[str, set[Tensor]] = {"external": set(), "tract_core_range": set()}

    def new_symbol(self) -> str:
        return f"dim{next(self.serials)}"  # unlike a contract's symbols, and unlike the IR's

    def call(
        self,
        operation: str,
        *inputs: object,
        like: Tensor | Type | None = None,
        **attributes: object,
    ) -> Tensor:
        """One NNEF operation. Its result is `like` the first input, unless told otherwise."""
        model = inputs[0] if like is None else like
        if not isinstance(model, Tensor | Type):
            raise Inexpressible(f"the result of `{operation}` needs a type, as `like=`")
        return self.call_for([Type(model.dtype, model.shape)], operation, *inputs, **attributes)[0]

    def call_for(
        self, types: Sequence[Type], operation: str, *inputs: object, **attributes: object
    ) -> list[Tensor]:
        """An operation with any number of results. None in a shape is left for tract to tell."""
        arguments = [value_text(value, self.sizes.spell) for value in inputs]
        for key, value in attributes.items():
            arguments.append([f"{key} = ", *value_text(value, self.sizes.spell)])
        results = [Tensor(self.name, dtype, ()) for dtype, _ in types]
        text = [f"{operation}(", *joined(arguments), ")"]
        self.statements.append(Statement(tuple(results), text))
        for source, found in self._descendants.items():
            if source in operation or not found.isdisjoint(text):
                found.update(results)
        for result, (dtype, shape) in zip(results, types, strict=True):
            tract_type(dtype)
            result.shape = tuple(
                self.sizes.of_axis(result, axis) if dim is None else dim
                for axis, dim in enumerate(shape)
            )
        return results

    def map(self, operation: str, *operands: Tensor, dtype: str | None = None) -> Tensor:
        """An elementwise operation. NNEF lines axes up from the left, and we from the right."""
        aligned = self._aligned(operands)
        shape = stretched([x.shape for x in aligned if x.rank])
        return self.call(operation, *aligned, like=Type(dtype or operands[-1].dtype, shape))

    def via(self, dtype: str, function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
        """Compute in a dtype that tract has the operation for, and cast the result back."""
        return self.cast(function(*(self.cast(x, dtype) for x in operands)), operands[0].dtype)

    def window(self, x: Tensor, axis: int, start: Dim, length: Dim) -> Tensor:
        """A slice, even of a whole axis. Its size has the form of `length` in tract."""
        like, end = Type(x.dtype, with_axis(x.shape, axis, length)), start + length
        if not (self.sizes.is_opaque(start) or self.sizes.is_opaque(length)):
            return self.call("slice", x, like=like, axes=[axis], begin=[start], end=[end])
        places = self.iota(length)
        places = self.add(places, self.scalar(start)) if start != 0 else places
        return self.call("tract_core_gather", x, places, like=like, axis=axis)

    def cut(self, indices: Tensor, start: Tensor, end: Tensor, length: Dim) -> Tensor:
        """A slice with computed bounds. It fails the run where it is empty, or outside the vector.

        Only for a gather's indices: tract fails to load one that it can move other axes through.
        """
        like = Type(indices.dtype, (length,))
        return self.call(
            "tract_core_dyn_slice", indices, like=like, axis=0, start=start, end=end, len=length
        )

    def conform(self, x: Tensor, shape: Sequence[Dim | None]) -> Tensor:
        """The same tensor, with its sizes in another form. Where they have it, this is free."""
        for axis, due in enumerate(shape):
            if due is None or due == x.shape[axis]:
                continue
            if self.sizes.adopt(x.shape[axis], due):
                x.shape = with_axis(x.shape, axis, due)
            else:
                x = self.window(x, axis, 0, due)
        return x

    def one_symbol_for(self, size: Dim) -> Dim:
        """A new symbol with this value, which tract does not know to be equal to it."""
        name = self.new_symbol()
        self.sizes.measured[name] = self.scalar(size)
        return symbol(name)

    def never_below(self, dim: Dim, floor: Dim) -> bool:
        return never_below(dim, floor, self.sizes.ranges)

    def stem_from(self, operation: str, tensors: Sequence[Tensor]) -> bool:
        """Whether their values depend on a result of that operation. An input is an `external`."""
        return not self._descendants[operation].isdisjoint(tensors)

    def node(self, op: ops.Op, *inputs: Tensor, types: Sequence[Type] | None = None) -> Node:
        types = op.infer(inputs) if types is None else types
        results = self._known(op, inputs, types)
        if results is None:
            if isinstance(op, ops.Binary | ops.Select):
                inputs = tuple(self._stretched(x, types[0].shape) for x in inputs)
            made = emit_function(op_name(op))(self, op, *inputs)
            results = [made] if isinstance(made, Tensor) else made
        found = [(result.dtype, result.rank) for result in results]
        if found != (due := [(dtype, len(shape)) for dtype, shape in types]):
            raise Inexpressible(f"its emitter gave the dtypes and ranks {found}, and not {due}")
        outputs = [self.conform(y, shape) for y, (_, shape) in zip(results, types, strict=True)]
        return Node(op, inputs, tuple(outputs), self.name)

    def _stretched(self, x: Tensor, shape: Sequence[Dim | None]) -> Tensor:
        """Expand each size that may be 1 at run time, where the result's is another.

        tract would move the slice that `conform` puts after the operation up to this operand.
        """
        wide = x.shape
        for axis, due in enumerate(shape if x.rank == len(shape) else ()):
            if due is not None and wide[axis] != 1 and not self.never_below(wide[axis], 2):
                wide = with_axis(wide, axis, due)
        return x if wide == x.shape else self.emit(ops.Expand(wide), x)

    def _known(
        self, op: ops.Op, inputs: tuple[Tensor, ...], types: Sequence[Type]
    ) -> Sequence[Tensor] | None:
        """A result that needs no computing: that of constants, or an empty one."""
        if len(types) != 1 or None in types[0].shape:
            return None
        dtype, shape = types[0].dtype, tuple(dim for dim in types[0].shape if dim is not None)
        if 0 in shape:  # to `slice` and `reshape`, a 0 means something else
            fixed = [dim if isinstance(dim, int) else 1 for dim in shape]
            empty = self.stored(constant(np.zeros(fixed, numpy_dtype(dtype)), self.name))
            return [self.stretch(empty, shape)]
        if any(x.data is None for x in inputs):
            return None
        output = Tensor(inputs[0].name if inputs else self.name, dtype, shape)
        graph = Graph([], [Node(op, inputs, (output,), self.name)], [output])
        return graph.outputs if constant_folding.run(graph) else None

    def stored(self, x: Tensor) -> Tensor:
        """tract cannot read an empty tensor of booleans from a file."""
        if x.data is None or x.data.size or x.dtype != "bool":
            return x
        return self.call("tract_core_cast", constant(x.data.view(np.uint8)), like=x, to="bool")

    def stretch(self, x: Tensor, shape: Shape) -> Tensor:
        """Broadcast. tract learns a size that depends on data only from a tensor that has it."""
        for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
            if old != new and any(map(self.sizes.is_opaque, shape)):
                places = self.binary("min", self.iota(new), self.scalar(old - 1))
                like = Type(x.dtype, with_axis(x.shape, axis, new))
                x = self.call("tract_core_gather", x, places, like=like, axis=axis)
        if x.shape == shape:
            return x
        return self.call("tract_core_broadcast", x, like=Type(x.dtype, shape), shape=list(shape))

    def fragment(
        self,
        parameters: Sequence[Tensor],
        results: Sequence[str],
        body: Callable[..., Sequence[Tensor]],
    ) -> str:
        """Define a fragment by `body(build, *parameters)`, and give its name."""
        inner = copy(self)
        inner.statements = []
        outputs = [inner.call("copy", value) for value in body(inner, *parameters)]
        for output, name in zip(outputs, results, strict=True):
            output.name = name
        name = f"step_{len(self.fragments) + 1}"
        self.fragments.append(Fragment(name, parameters, inner.statements, outputs))
        return name


def op_name(op: ops.Op) -> str:
    """`gelu` for an elementwise op, by its function; `conv_transpose` for another, by its class."""
    if isinstance(op, ops.Unary | ops.Binary | ops.Activation):
        return op.function
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", type(op).__name__).lower()


def stretched(shapes: Sequence[Shape]) -> tuple[Dim | None, ...]:
    """The shape that these broadcast to; None where two forms of a size meet."""
    choices = ({size for size in sizes if size != 1} or {1} for sizes in zip(*shapes, strict=True))
    return tuple(sizes.pop() if len(sizes) == 1 else None for sizes in choices)
