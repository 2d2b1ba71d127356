"""Prints a model as text: one line for each node, with its shapes and annotations."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.onnxgraph.file.dtypes import dtype_name
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, NodeProto, ValueInfoProto
from remodeler.onnxgraph.file.walk import subgraphs
from remodeler.onnxgraph.shapes.schedule import METADATA_PREFIX
from remodeler.onnxgraph.shapes.typeprotos import describe_type


def show_model(model: ModelProto) -> str:
    return "\n".join(_graph_lines(model.graph, "graph"))


def _graph_lines(graph: GraphProto, title: str) -> Iterator[str]:
    declared = {info.name: info for info in (*graph.value_info, *graph.output)}

    def typed(name: str) -> str:
        return _typed(declared[name]) if name in declared else f"{name}: ?"

    yield f"{title} {graph.name}"
    yield from (f"  input {_typed(info)}" for info in graph.input)
    for tensor in graph.initializer:
        yield f"  initializer {tensor.name}: {dtype_name(tensor.data_type)}{list(tensor.dims)}"
    for node in graph.node:
        outputs = ", ".join(typed(name) for name in node.output if name)
        op = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        yield f"  {outputs} = {op}({', '.join(node.input)}){_annotations(node)}"
        for name, subgraph in subgraphs(node):
            yield from (f"    {line}" for line in _graph_lines(subgraph, name))
    yield from (f"  output {_typed(info)}" for info in graph.output)


def _typed(info: ValueInfoProto) -> str:
    return f"{info.name}: {describe_type(info.type)}"


def _annotations(node: NodeProto) -> str:
    entries = [
        f"{entry.key.removeprefix(METADATA_PREFIX)}={entry.value}"
        for entry in node.metadata_props
        if str(entry.key).startswith(METADATA_PREFIX)
    ]
    return f"  # {' '.join(entries)}" if entries else ""
