"""Walks over the nested parts of a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from remodeler.onnxgraph.file.protos import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
)


def subgraphs(node: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    """The node's graphs, each with the name of its attribute."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        for position, graph in enumerate(attribute.graphs):
            yield f"{attribute.name}[{position}]", graph


def initializer_names(graph: GraphProto) -> list[str]:
    return [t.name for t in graph.initializer] + [t.values.name for t in graph.sparse_initializer]


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every stored tensor: of initializers and attributes, in subgraphs and functions too."""
    yield from _graph_tensors(model.graph)
    for training in model.training_info:
        yield from _graph_tensors(training.initialization)
        yield from _graph_tensors(training.algorithm)
    for function in model.functions:
        yield from _attribute_tensors(function.attribute_proto)
        yield from _attribute_tensors(a for node in function.node for a in node.attribute)


def _graph_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _attribute_tensors(a for node in graph.node for a in node.attribute)


def _attribute_tensors(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        elif attribute.HasField("g"):
            yield from _graph_tensors(attribute.g)
        elif attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        yield from attribute.tensors
        for graph in attribute.graphs:
            yield from _graph_tensors(graph)
        for sparse in attribute.sparse_tensors:
            yield from (sparse.values, sparse.indices)


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and then its subgraphs at every depth."""
    yield graph
    for node in graph.node:
        for _, subgraph in subgraphs(node):
            yield from all_graphs(subgraph)
