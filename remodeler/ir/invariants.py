"""Checks the invariants that every graph must meet between any two passes."""

from __future__ import annotations

from remodeler.dims import name_of, symbols_of
from remodeler.ir.dtypes import DTYPES
from remodeler.ir.graph import Graph, InvalidGraph, Layout, Model, Node, Tensor
from remodeler.ir.ops import Measure, Windowed
from remodeler.ir.ops.base import need, need_equal


def check(model: Model) -> None:
    """Raise `InvalidGraph`, naming the node and the rule, unless the model is well formed."""
    graph, contract = model.graph, model.contract
    for tensors, promised in ((graph.inputs, contract.inputs), (graph.outputs, contract.outputs)):
        need(len(tensors) == len(promised), "the graph and the contract differ in their tensors")
        for tensor, due in zip(tensors, promised, strict=True):
            fits = (tensor.dtype, tensor.rank) == (due.dtype, len(due.shape))
            need(fits, f"`{due.name}` is {due} in the contract, but the graph has {tensor}")
    _check_graph(graph, set(), set(contract.input_symbols), set())


def _check_graph(graph: Graph, visible: set[Tensor], symbols: set[str], made: set[Tensor]) -> None:
    visible, symbols = set(visible), set(symbols)

    def define(tensors: list[Tensor], names: tuple[str, ...], by_shape: bool) -> None:
        need(symbols.isdisjoint(names), f"it defines {list(names)} again")
        axes = {name_of(dim) for tensor in tensors for dim in tensor.shape}
        need(not by_shape or axes.issuperset(names), f"no axis gives the size of {list(names)}")
        symbols.update(names)
        for tensor in tensors:
            need(tensor not in made and tensor.data is None, f"`{tensor.name}` is made twice")
            need(tensor.dtype in DTYPES, f"`{tensor.name}` is {tensor.dtype}")
            if not all(symbols_of(dim) <= symbols for dim in tensor.shape):
                raise InvalidGraph(f"{tensor} has no size yet")
            made.add(tensor)
            visible.add(tensor)

    def use(tensor: Tensor) -> None:
        if tensor.data is None:
            need(tensor in visible, f"`{tensor.name}` is read before it is made")
        elif (found := (tensor.data.dtype.name, tensor.data.shape)) != (tensor.dtype, tensor.shape):
            raise InvalidGraph(f"the data of {tensor} is {found}")

    define(graph.inputs, graph.defines, by_shape=True)
    for node in graph.nodes:
        try:
            for tensor in node.inputs:
                use(tensor)
            for dim in node.op.dims():
                need(symbols_of(dim) <= symbols, f"its parameter {dim} has no size yet")
            for subgraph in node.op.subgraphs:
                _check_graph(subgraph, visible, symbols, made)
            _check_types(node)
            _check_layouts(node)
            define(list(node.outputs), node.defines, not isinstance(node.op, Measure))
        except InvalidGraph as error:
            raise InvalidGraph(f"{node.label()}: {error}") from None
    for tensor in graph.outputs:
        use(tensor)


def _check_types(node: Node) -> None:
    types = node.op.infer(node.inputs)
    need(len(types) == len(node.outputs), f"it must have {len(types)} outputs")
    for tensor, (dtype, shape) in zip(node.outputs, types, strict=True):
        if (tensor.dtype, tensor.rank) != (dtype, len(shape)):
            raise InvalidGraph(f"it gives {dtype} of rank {len(shape)}, but its output is {tensor}")
        for declared, inferred in zip(tensor.shape, shape, strict=True):
            if inferred is not None:
                need_equal(declared, inferred, f"the declared and real sizes of `{tensor.name}`")


def _check_layouts(node: Node) -> None:
    for tensor in node.outputs:
        if tensor.rank != 4 and tensor.layout is not Layout.PLAIN:
            raise InvalidGraph(f"{tensor} is no image")
        if isinstance(node.op, Windowed) and tensor.rank == 4:
            is_last = tensor.layout is Layout.NHWC
            need(is_last == node.op.channels_last, f"it does not give the layout of {tensor}")
