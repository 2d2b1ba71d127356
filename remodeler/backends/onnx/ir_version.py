"""Finds the lowest IR version that a model allows, since a runtime refuses one that is too new."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.onnxgraph.file.initializers import PLAIN_INITIALIZERS
from remodeler.onnxgraph.file.protos import GraphProto, ModelProto, TypeProto
from remodeler.onnxgraph.file.walk import all_graphs, all_tensors
from remodeler.onnxgraph.graph.ops import canonical_domain

# Each IR version, with the last opset or element type that it has. A later one keeps its version.
_LAST_OPSETS = {
    "": {3: 8, 4: 9, 5: 10, 6: 11, 7: 14, 8: 18, 9: 20, 10: 22, 11: 23, 12: 24, 13: 27},
    "ai.onnx.ml": {3: 1, 6: 2, 8: 3, 9: 4, 10: 5},
    "ai.onnx.preview.training": {7: 1},
}
_LAST_TYPES = {3: 15, 4: 16, 9: 20, 10: 22, 11: 23, 12: 24, 13: 26}


def lowest_ir_version(model: ModelProto) -> int:
    """Notes on nodes and values do not count, since an older reader skips them."""
    return max(_needs(model))


def _needs(model: ModelProto) -> Iterator[int]:
    def first_with(number: int, lasts: dict[int, int]) -> int:
        return next((ir for ir, last in lasts.items() if number <= last), model.ir_version)

    yield min(model.ir_version, PLAIN_INITIALIZERS)  # from here on, an input overrides a weight
    for owner in (model, *model.functions):
        for entry in owner.opset_import:
            if lasts := _LAST_OPSETS.get(canonical_domain(entry.domain)):
                yield first_with(entry.version, lasts)
    element_types = {tensor.data_type for tensor in all_tensors(model)}
    for graph in all_graphs(model.graph):
        yield from _needs_of_graph(graph)
        for info in (*graph.input, *graph.output, *graph.value_info):
            yield _need_of_kind(info.type)
            element_types.add(info.type.tensor_type.elem_type)
    yield from (first_with(each, _LAST_TYPES) for each in element_types)
    for function in model.functions:
        yield 10 if function.overload else 9 if function.attribute_proto else 8
    if model.training_info:
        yield 7
    if model.configuration:
        yield 11


def _needs_of_graph(graph: GraphProto) -> Iterator[int]:
    if graph.quantization_annotation:
        yield 5
    if graph.sparse_initializer:
        yield 6


def _need_of_kind(kind: TypeProto) -> int:
    if kind.HasField("optional_type") or kind.HasField("sparse_tensor_type"):
        return 8
    return _need_of_kind(kind.sequence_type.elem_type) if kind.HasField("sequence_type") else 3
