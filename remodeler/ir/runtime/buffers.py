"""Decides which buffers a graph's nodes may overwrite, and when each tensor can be freed."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.graph import Graph, Node, Tensor
from remodeler.onnxgraph.shapes.lifetimes import last_uses

# The kernels of these may give back the memory of what they read. All others allocate.
_RESHAPING = (ops.Reshape, ops.Transpose)
_SHARING = (*_RESHAPING, ops.Expand, ops.Slice, ops.Cast, ops.Pad, ops.Resize, ops.If, ops.Loop)
_OVERWRITING = (ops.Unary, ops.Binary, ops.Activation, ops.Softmax)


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
