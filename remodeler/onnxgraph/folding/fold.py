"""Runs the rounds of folding, cleans up around each, and reports the nodes that remain."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import static_shape
from remodeler.dims import Dim, Ranges, symbols_of
from remodeler.model.signature import SubnetSignature, symbols_in
from remodeler.model.spelling import counted, listing
from remodeler.onnxgraph.file.initializers import PLAIN_INITIALIZERS, freeze_initializers
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, NodeProto, TensorProto
from remodeler.onnxgraph.file.walk import all_graphs, initializer_names
from remodeler.onnxgraph.folding.evaluation import LARGEST_RESULT
from remodeler.onnxgraph.folding.known_values import Computed, KnownValues
from remodeler.onnxgraph.folding.walk import Walk
from remodeler.onnxgraph.graph.builder import OLDEST_OPSET
from remodeler.onnxgraph.graph.names import Names, rename
from remodeler.onnxgraph.graph.nodes import Body, ordered_nodes
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.onnxgraph.graph.unused import remove, remove_unused
from remodeler.onnxgraph.shapes.infer import infer_shapes

_SIZE_OPS = frozenset({"Shape", "Size", "Range", "ConstantOfShape"})
_MOST_ROUNDS = 16


def fold_to_contract(model: ModelProto, signature: SubnetSignature) -> list[str]:
    """Fold a model that has this boundary, in place. Gives notes for the user."""
    contract = Contract(signature)
    shapes = {t.name: static_shape(contract, t.shape) for t in signature.inputs}
    known = {name: shape for name, shape in shapes.items() if shape and None not in shape}
    before = len(_nodes(model.graph))
    fold(model, known, {n: (r.least, r.greatest) for n, r in contract.ranges.items()})  # type: ignore[arg-type]
    nodes = _nodes(model.graph)
    notes = [f"folding left {len(nodes)} of {before} nodes"] if len(nodes) < before else []
    is_pinned = not any(symbols_of(dim) for shape in shapes.values() for dim in shape)
    if is_pinned and (left := [n.name or n.output[0] for n in nodes if n.op_type in _SIZE_OPS]):
        notes.append(
            f"{counted(len(left), 'node')} for sizes could not be folded, as where the data "
            f"decides them, a result would pass {LARGEST_RESULT >> 20} MiB, or a branch cannot "
            f"run: {listing(left)}"
        )
    return notes


def fold(model: ModelProto, shapes: Mapping[str, Sequence[Dim]], ranges: Ranges) -> None:
    """The result is the same for all inputs of these shapes and ranges that the model runs on."""
    opset = opset_of(model) or 0
    if opset < OLDEST_OPSET or model.training_info:
        return
    graph, computed = model.graph, Computed()
    if model.ir_version < PLAIN_INITIALIZERS:
        freeze_initializers(model)
    separate_names(graph)
    for _ in range(_MOST_ROUNDS):
        with defaults_hidden(graph):
            # With hindsight, a size would be folded into the very node that is there to check it.
            inference = infer_shapes(model, shapes, ranges, hindsight=False)
        known = KnownValues(graph, inference, opset, computed)
        Walk(known).graph(Body(graph, ordered_nodes(graph.node)), ChainMap())
        clean_up(graph)
        nodes = _nodes(graph)
        has_news = known.has_new_shapes or any(_may_tell_more(node, known) for node in nodes)
        if not (has_news and any(node.op_type in _SIZE_OPS for node in nodes)):
            break


def _may_tell_more(node: NodeProto, known: KnownValues) -> bool:
    """Whether a value that is new to inference decides a shape, or a tensor that it follows."""
    if known.new_values.isdisjoint(node.input):
        return False
    others = [known.tensor(name) for name in node.input if name and name not in known.new_values]
    shape = known.shape(node.output[0])
    if shape is None or all(tensor and tensor.elements is not None for tensor in others):
        return True
    given = symbols_in(known.shape(name) or () for name in node.input)
    return not set(symbols_in([shape])).issubset(given)


def _nodes(main: GraphProto) -> list[NodeProto]:
    return [node for graph in all_graphs(main) for node in graph.node]


@contextmanager
def defaults_hidden(graph: GraphProto) -> Iterator[None]:
    """An initializer that is an input too may be replaced, so inference must not read it."""
    inputs = {info.name for info in graph.input}
    defaults = [
        t for t in graph.initializer if t.name in inputs and t.data_location != TensorProto.EXTERNAL
    ]
    for tensor in defaults:
        tensor.data_location = TensorProto.EXTERNAL
    try:
        yield
    finally:
        for tensor in defaults:
            tensor.ClearField("data_location")


def separate_names(main: GraphProto) -> None:
    """Two subgraphs may use one name, until one of them is moved out."""
    graphs = list(all_graphs(main))
    if len(graphs) == 1:
        return
    names, values, nodes = Names(main, ()), set[str](), set[str]()
    for graph in graphs:
        rename(graph, {name: names.fresh(name) for name in sorted(_defined(graph) & values)})
        values |= _defined(graph)
        for node in graph.node:
            if node.name in nodes:
                node.name = names.fresh(node.name)
            nodes.update(filter(None, [node.name]))


def clean_up(main: GraphProto) -> None:
    remove_unused(main, (info.name for info in main.input))
    for graph in all_graphs(main):
        _drop_last_copies(graph)


def _drop_last_copies(graph: GraphProto) -> None:
    """A node can make an output itself, in place of an Identity after it."""
    outputs = {info.name for info in graph.output}
    free = {name for node in graph.node for name in node.output} - outputs
    renamed: dict[str, str] = {}

    for node in graph.node:
        is_copy = node.op_type == "Identity" and not node.domain and node.output[0] in outputs
        if is_copy and node.input[0] in free:
            renamed.setdefault(node.input[0], node.output[0])
    copies = set(renamed.values())
    remove(graph.node, lambda node: not copies.isdisjoint(node.output))
    rename(graph, renamed)
    made = {name for node in graph.node for name in node.output} - outputs
    remove(graph.value_info, lambda info: info.name not in made)


def _defined(graph: GraphProto) -> set[str]:
    made = {name for node in graph.node for name in node.output if name}
    return made.union(initializer_names(graph), (info.name for info in graph.input))
