"""Makes an exporter's graph declare exactly the contract, and nothing that might be stale."""

from __future__ import annotations

from ast import literal_eval
from pathlib import Path

import numpy as np
import onnx_ir

from remodeler.backends.onnx.writer import save
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.schema.signature_file import CONTRACT_KEY, signatures_text

_SCOPES = "pkg.torch.onnx.name_scopes"


def placeholders(signature: SubnetSignature) -> tuple[list[str], list[str]]:
    """Names to export under. Exporters mishandle one that a weight or an inner value has too."""
    inputs = [f"remodeler_input_{i}" for i in range(len(signature.inputs))]
    return inputs, [f"remodeler_output_{i}" for i in range(len(signature.outputs))]


def scopes_in(model: onnx_ir.Model) -> dict[str, str]:
    """By node, the submodule that torch.export's exporter made it from. The file will not say."""
    stacks = {node.name: node.metadata_props.get(_SCOPES) for node in model.graph}
    paths = {name: literal_eval(stack) for name, stack in stacks.items() if name and stack}
    return {name: own[-2] for name, own in paths.items() if len(own) > 1}  # the last is the op


def save_with_boundary(model: onnx_ir.Model, signature: SubnetSignature, path: Path) -> None:
    graph = model.graph
    _restore_inputs(graph, signature)
    _separate_outputs(graph)
    boundary = dict(
        zip([*graph.inputs, *graph.outputs], [*signature.inputs, *signature.outputs], strict=True)
    )
    _clear_inner(model, boundary)
    for value, tensor in boundary.items():
        value.name = tensor.name
        value.shape = onnx_ir.Shape(
            [dim if isinstance(dim, int | None) else str(dim) for dim in tensor.shape]
        )
        value.dtype = onnx_ir.DataType.from_numpy(np.dtype(tensor.dtype))
    graph.name = signature.name
    model.metadata_props.update(signature.artifact_metadata)
    model.metadata_props[CONTRACT_KEY] = signatures_text([signature])
    save(model, path)


def _restore_inputs(graph: onnx_ir.Graph, signature: SubnetSignature) -> None:
    """TorchScript drops an input that the model ignores, and callers still pass it."""
    names, _ = placeholders(signature)
    if len(graph.inputs) < len(names):
        kept = {value.name: value for value in graph.inputs}
        graph.inputs.clear()
        graph.inputs.extend(kept.pop(name, onnx_ir.Value(name=name)) for name in names)
        assert not kept, f"the exporter renamed {list(kept)}"


def _separate_outputs(graph: onnx_ir.Graph) -> None:
    """An output that is an input, a weight or another output needs a value of its own to name."""
    seen = set()
    for i, value in enumerate(graph.outputs):
        if value.producer() is None or value in seen:
            copy = onnx_ir.node("Identity", [value])
            graph.append(copy)
            graph.outputs[i] = copy.outputs[0]
        seen.add(value)


def _clear_inner(model: onnx_ir.Model, boundary: dict[onnx_ir.Value, TensorSignature]) -> None:
    """Drop the traced shapes and the stack traces, and free the boundary's names."""
    reserved = {tensor.name for tensor in boundary.values()}
    values: list[onnx_ir.Value] = []
    for graph in model.graphs():
        graph.metadata_props.clear()
        values += [*graph.inputs, *graph.initializers.values()]
        for node in graph:
            node.metadata_props.clear()
            node.doc_string = None
            values += node.outputs
    taken = reserved | {value.name for value in values}
    for value in dict.fromkeys(values):
        value.metadata_props.clear()
        if value in boundary:
            continue
        if value.producer() is not None:
            value.shape = None
            if not value.is_graph_output():
                value.type = None
        if (name := value.name) in reserved:
            while name in taken:
                name = f"{name}_"
            taken.add(name)
            value.name = name
