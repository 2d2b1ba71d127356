"""The tensors that the nodes of an ONNX graph make."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.onnxfile.protos import GraphProto
from remodeler.providers.editing import InnerTensor
from remodeler.shapes.dtypes import numpy_name
from remodeler.shapes.infer import Inference
from remodeler.shapes.steps import ordered_steps
from remodeler.shapes.values import Tensor


def inner_tensors(graph: GraphProto, inference: Inference) -> Iterator[InnerTensor]:
    """In running order. Constants are left out, as no one cuts there."""
    for step in ordered_steps(graph.node):
        for name in step.outputs if step.op_type != "Constant" else ():
            if isinstance(value := inference.graph.values.get(name), Tensor):
                dtype = numpy_name(value.dtype) if value.dtype else None
                is_fresh = inference.symbols.is_fresh
                dims = tuple(None if is_fresh(dim) else dim for dim in value.shape or ())
                shape = None if value.shape is None else dims
                yield InnerTensor(name, step.op_type, dtype, shape)
