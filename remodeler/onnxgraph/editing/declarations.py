"""Infers shapes while trusting a file's declarations for chosen tensors only."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from remodeler.dims import Dim
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.walk import all_graphs
from remodeler.onnxgraph.graph.unused import remove
from remodeler.onnxgraph.shapes.infer import Inference, infer_shapes
from remodeler.onnxgraph.shapes.values import Tensor


def infer_trusting(
    model: ModelProto,
    trusted: Collection[str],
    input_shapes: Mapping[str, Sequence[Dim]] | None = None,
) -> Inference:
    if not trusted:
        return infer_shapes(model, input_shapes)
    copy = copy_of(model)
    for graph in all_graphs(copy.graph):
        remove(graph.value_info, lambda info: info.name not in trusted)
        for info in graph.output:
            if info.name not in trusted:
                info.ClearField("type")
    return infer_shapes(copy, input_shapes, keep=True)


def infer_past_gaps(model: ModelProto, trusted: Collection[str]) -> Inference:
    """Also trusts the file where not even the rank can be inferred, as after a vendor's op."""
    inference, trusted = infer_trusting(model, trusted), set(trusted)
    values = inference.graph.values
    gaps = {
        info.name
        for info in (*model.graph.value_info, *model.graph.output)
        if isinstance(value := values.get(info.name), Tensor) and value.shape is None
        if info.type.tensor_type.HasField("shape")
    }
    return infer_trusting(model, trusted | gaps) if gaps else inference


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy
