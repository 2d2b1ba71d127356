"""Schedules a graph as kernels between numbered slots, whose buffers are reused and freed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

import torch

from remodeler.appliers.pytorch.tensors import torch_dtype
from remodeler.dims import Dim, Expr, evaluate, name_of
from remodeler.ir import ops
from remodeler.ir.graph import Graph, Node, Shape, Tensor
from remodeler.ir.runtime.arrays import to_torch
from remodeler.ir.runtime.kernels import Kernel, Site, prepare
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.signature import shape_text
from remodeler.onnxgraph.shapes.lifetimes import last_uses

# The kernels of these may give back the memory of what they read. All others allocate.
_RESHAPING = (ops.Reshape, ops.Transpose)
_SHARING = (*_RESHAPING, ops.Expand, ops.Slice, ops.Cast, ops.Pad, ops.Resize, ops.If, ops.Loop)
_OVERWRITING = (ops.Unary, ops.Binary, ops.Activation, ops.Softmax)
Sizes: TypeAlias = dict[str, int]
Slots: TypeAlias = list[Any]

_PLANS = 64  # sets of sizes that each graph remembers


class Buffers:
    """A buffer goes by the tensor that was first in it."""

    def __init__(self, graph: Graph) -> None:
        self._held: dict[Tensor, set[Tensor]] = {}  # the buffers that a tensor may lie in
        self._filling: set[Tensor] = set()  # those that fill a buffer that this graph allocated
        reads = [node.reads() for node in graph.nodes]
        for node, read in zip(graph.nodes, reads, strict=True):
            for output in node.outputs:
                if not isinstance(node.op, _SHARING):
                    self._filling.add(output)
                    continue
                self._held[output] = self._of(*read)
                if isinstance(node.op, _RESHAPING) and node.inputs[0] in self._filling:
                    self._filling.add(output)
        steps = [(read, node.outputs) for node, read in zip(graph.nodes, reads, strict=True)]
        made = {output for node in graph.nodes for output in node.outputs}
        self.released = [
            [x for x in ending if x in made] for ending in last_uses(steps, set(graph.outputs))
        ]
        buffer_steps = [(self._of(*read), outputs) for read, outputs in steps]
        endings = last_uses(buffer_steps, self._of(*graph.outputs))
        self.reused = [self._reusable(*step) for step in zip(graph.nodes, endings, strict=True)]
        self.exclusive = [self._is_alone(x, graph.outputs) for x in graph.outputs]

    def _of(self, *tensors: Tensor) -> set[Tensor]:
        return set().union(*(self._held.get(x, (x,)) for x in tensors))

    def _is_alone(self, x: Tensor, among: list[Tensor]) -> bool:
        """Whether `x` fills a buffer of this graph's own, which none of the others touches."""
        own = self._of(x)
        return x in self._filling and sum(not own.isdisjoint(self._of(y)) for y in among) == 1

    def _reusable(self, node: Node, ending: list[Tensor]) -> int | None:
        """The position of an input that the result can be written over."""
        if isinstance(node.op, _OVERWRITING):
            (output,), distinct = node.outputs, list(dict.fromkeys(node.inputs))
            for position, x in enumerate(node.inputs):
                fits = (x.dtype, x.shape) == (output.dtype, output.shape)
                if fits and self._is_alone(x, distinct) and self._of(x).issubset(ending):
                    return position
        return None


class Unmet(Exception):
    """A `Require` node does not hold at these sizes."""

    def __init__(self, node: Node, sizes: Sizes) -> None:
        self.node, self.sizes = node, sizes


class Memory:
    """Numbers the tensors of a model's graphs. `initial` holds the constants, in their slots."""

    def __init__(self) -> None:
        self.initial: Slots = []
        self._slots: dict[Tensor, int] = {}

    def slots(self, tensors: Sequence[Tensor]) -> list[int]:
        for x in tensors:
            if x not in self._slots:
                self._slots[x] = len(self.initial)
                self.initial.append(None if x.data is None else to_torch(x.data))
        return [self._slots[x] for x in tensors]


@dataclass(slots=True)
class _Step:
    node: Node
    inputs: list[int]
    outputs: list[int]
    released: list[int]
    site: Site
    programs: list[Program]
    is_late: bool  # it takes or gives a size that is not known when its graph starts
    kernel: Kernel | None = None  # kept where it is the same at all sizes


class _Call(NamedTuple):
    kernel: Kernel
    shapes: list[tuple[int, ...]]


class Program:
    def __init__(self, graph: Graph, memory: Memory) -> None:
        self.graph = graph
        self.inputs, self.outputs = memory.slots(graph.inputs), memory.slots(graph.outputs)
        self._symbols = sorted(graph.symbols().union(graph.defines))
        buffers = Buffers(graph)
        self.exclusive = buffers.exclusive
        self._steps = []
        for node, released, reused in zip(
            graph.nodes, buffers.released, buffers.reused, strict=True
        ):
            inputs, outputs = memory.slots(node.inputs), memory.slots(node.outputs)
            site = Site(node, [memory.initial[slot] for slot in inputs], reused)
            programs = [Program(subgraph, memory) for subgraph in node.op.subgraphs]
            is_late = bool(node.defines or programs or node.symbols().difference(self._symbols))
            self._steps.append(
                _Step(node, inputs, outputs, memory.slots(released), site, programs, is_late)
            )
        self._plan = lru_cache(_PLANS)(self._planned)

    def run(self, slots: Slots, sizes: Sizes, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """`slots` and `sizes` are shared with the enclosing graphs, and are added to."""
        _settle(self.graph.inputs, inputs, self.graph.defines, sizes)
        for slot, value in zip(self.inputs, inputs, strict=True):
            slots[slot] = value
        plan = self._plan(tuple([sizes[name] for name in self._symbols]))
        for step, call in zip(self._steps, plan, strict=True):
            try:
                if call is None:
                    results = self._run_late(step, slots, sizes)
                else:
                    results = call.kernel(*[slots[slot] for slot in step.inputs])
                    if len(call.shapes) == 1:
                        results = (results,)
                    for result, shape in zip(results, call.shapes, strict=True):
                        if result.shape != shape:
                            raise _misshapen(result, shape)
            except (RuntimeError, ArithmeticError, IndexError, ValueError) as error:
                raise _failure(step.node, error) from None
            for slot, result in zip(step.outputs, results, strict=True):
                slots[slot] = result
            for slot in step.released:
                slots[slot] = None
        return [slots[slot] for slot in self.outputs]

    def _planned(self, values: tuple[int, ...]) -> list[_Call | None]:
        """Whatever these sizes decide is settled here, once, and before any kernel runs."""
        sizes = dict(zip(self._symbols, values, strict=True))
        size = cache(lambda dim: evaluate(dim, sizes))
        shape = cache(lambda dims: tuple(map(size, dims)))
        plan: list[_Call | None] = []
        for step in self._steps:
            try:
                shapes = None if step.is_late else [shape(x.shape) for x in step.node.outputs]
                plan.append(None if shapes is None else _Call(_kernel(step, sizes, size), shapes))
            except (ArithmeticError, ValueError) as error:
                raise _failure(step.node, error) from None
        return plan

    @staticmethod
    def _run_late(step: _Step, slots: Slots, sizes: Sizes) -> Sequence[torch.Tensor]:
        node, inputs = step.node, [slots[slot] for slot in step.inputs]
        if isinstance(node.op, ops.Measure):
            value = int(inputs[0])
            sizes.update(zip(node.defines, (max(value, 0), max(-value, 0)), strict=False))
            return ()
        if isinstance(node.op, ops.If):
            results = step.programs[not inputs[0]].run(slots, sizes, ())
        elif isinstance(node.op, ops.Loop):
            results = _loop(node, step.programs[0], slots, sizes, inputs)
        else:
            result = _kernel(step, sizes, lambda dim: evaluate(dim, sizes))(*inputs)
            results = [result] if len(node.outputs) == 1 else result
        _settle(node.outputs, results, node.defines, sizes)
        return results


def _kernel(step: _Step, sizes: Sizes, size: Callable[[Dim], int]) -> Kernel:
    if step.kernel is not None:
        return step.kernel
    op = step.node.op
    if isinstance(op, ops.Require):
        if not op.holds(sizes):
            raise Unmet(step.node, sizes)
        return tuple
    sized: dict[str, Any] = {}
    for name, value in vars(op).items():
        if isinstance(value, Expr):
            sized[name] = size(value)
        elif isinstance(value, tuple) and any(isinstance(item, Expr) for item in value):
            sized[name] = tuple(map(size, value))
    if sized:
        return prepare(replace(op, **sized), step.site)
    step.kernel = prepare(op, step.site)
    return step.kernel


def _loop(
    node: Node, body: Program, slots: Slots, sizes: Sizes, inputs: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    limit, goes_on, *carried = inputs
    stacks: list[list[torch.Tensor]] = [[] for _ in node.outputs[len(carried) :]]
    for iteration in range(int(limit)):
        if not goes_on:
            break
        goes_on, *results = body.run(slots, sizes, [torch.tensor(iteration), *carried])
        carried = results[: len(carried)]
        for stack, item in zip(stacks, results[len(carried) :], strict=True):
            stack.append(item)
    unseen = sizes | dict.fromkeys(node.defines, 0)
    return carried + [
        torch.stack(stack)
        if stack
        else torch.empty(_sized(x.shape, unseen), dtype=torch_dtype(x.dtype))
        for stack, x in zip(stacks, node.outputs[len(carried) :], strict=True)
    ]


def _sized(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    return tuple([evaluate(dim, sizes) for dim in shape])


def _settle(
    tensors: Sequence[Tensor], values: Sequence[torch.Tensor], defines: Sequence[str], sizes: Sizes
) -> None:
    """Read the sizes of new symbols from the values, and check the shapes of the values."""
    pairs = list(zip(tensors, values, strict=True))
    if defines:
        for tensor, value in pairs:
            axes = zip(map(name_of, tensor.shape), value.shape, strict=True)
            sizes.update((name, size) for name, size in axes if name and name in defines)
    for tensor, value in pairs:
        if value.shape != (shape := _sized(tensor.shape, sizes)):
            raise _misshapen(value, shape)


def _misshapen(value: torch.Tensor, shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"a tensor has shape {shape_text(value.shape)}, and not {shape_text(shape)}")


def _failure(node: Node, error: Exception) -> RemodelerError:
    return RemodelerError(f"{node.label()} cannot run on these inputs: {cause_of(error)}")
