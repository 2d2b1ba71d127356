"""Lists the tensors that the nodes of an ONNX graph make."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.onnxgraph.file.dtypes import numpy_name
from remodeler.onnxgraph.file.protos import GraphProto
from remodeler.onnxgraph.graph.nodes import ordered_nodes
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.onnxgraph.shapes.values import Tensor
from remodeler.providers.source_edits import InnerTensor


def inner_tensors(graph: GraphProto, inference: Inference) -> Iterator[InnerTensor]:
    """In running order. Constants are left out, as no one cuts there."""
    for step in ordered_nodes(graph.node):
        if step.op_type == "Constant":
            continue
        for name in step.outputs:
            if isinstance(value := inference.graph.values.get(name), Tensor):
                dtype = numpy_name(value.dtype) if value.dtype else None
                is_fresh = inference.symbols.is_fresh
                dims = tuple(None if is_fresh(dim) else dim for dim in value.shape or ())
                shape = None if value.shape is None else dims
                yield InnerTensor(name, step.op_type, dtype, shape)
