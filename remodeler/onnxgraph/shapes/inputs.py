"""Reads the types of a model's inputs, and gives every dynamic dim a symbol."""

from __future__ import annotations

from remodeler.onnxgraph.file.protos import GraphProto, ValueInfoProto
from remodeler.onnxgraph.file.walk import initializer_names
from remodeler.onnxgraph.shapes.symbols import Origin, Symbols
from remodeler.onnxgraph.shapes.typeprotos import declared_dims, read_type
from remodeler.onnxgraph.shapes.values import Maybe, Tensor, Value


def read_inputs(graph: GraphProto, symbols: Symbols) -> dict[str, Value]:
    """An input with an initializer is a constant, unless it is declared with dynamic dims."""
    stored = set(initializer_names(graph))
    inputs = {
        info.name: read_type(info.type, symbols.named)
        for info in graph.input
        if info.name not in stored or _is_dynamic(info)
    }
    for name, value in inputs.items():  # after all named dims, so that these cannot collide
        tensor = value.content if isinstance(value, Maybe) else value
        if not isinstance(tensor, Tensor):
            continue
        if tensor.shape is None:
            tensor.lost_at = Origin(f"input `{name}`", "it is declared without a shape")
        else:
            tensor.shape = tuple(
                symbols.invented(f"{name}_dim_{axis}") if dim is None else dim
                for axis, dim in enumerate(tensor.shape)
            )
    return inputs


def _is_dynamic(info: ValueInfoProto) -> bool:
    return not all(isinstance(dim, int) for dim in declared_dims(info.type) or ())
