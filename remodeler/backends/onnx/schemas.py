"""Asks ONNX's schemas and inference which types a graph has, and which an op takes."""

from __future__ import annotations

from collections.abc import Iterator

import onnx
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper
from onnx.defs import OpSchema

from remodeler.onnxgraph.graph.ops import canonical_domain


def schema_of(node: NodeProto, opset: int) -> OpSchema | None:
    """None for an op that this opset lacks, or that is not ONNX's own."""
    if canonical_domain(node.domain) or not onnx.defs.has(node.op_type, opset, ""):
        return None
    schema = onnx.defs.get_schema(node.op_type, opset)
    return None if schema.deprecated else schema


def declared_types(graph: GraphProto) -> dict[str, TypeProto]:
    types = {i.name: i.type for i in (*graph.value_info, *graph.input, *graph.output)}
    for tensor in graph.initializer:
        types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
    return types


def allowed_types(node: NodeProto, schema: OpSchema) -> Iterator[tuple[str, set[str]]]:
    """Each of the node's inputs and outputs, with the types that it may have."""
    for names, formals in ((node.input, schema.inputs), (node.output, schema.outputs)):
        for place, name in enumerate(names):
            if name and formals:
                yield name, formals[min(place, len(formals) - 1)].types


def type_text(element_type: int) -> str:
    """As schemas spell it."""
    return f"tensor({TensorProto.DataType.Name(element_type).lower()})"
