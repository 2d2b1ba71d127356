"""Tells the precision and the size of an ONNX file, whoever wrote it."""

from __future__ import annotations

from pathlib import Path

from remodeler.onnxgraph.file.external_data import place_of
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import TensorProto
from remodeler.onnxgraph.file.walk import all_graphs, all_tensors

_IN_BLOCKS = ("MatMulNBits", "MatMulBnb4", "GatherBlockQuantized")
_IN_INT8 = ("Quantize", "Dequantize", "Integer", "QLinear", "QGemm", "QAttention")
_WEIGHT_TYPES = {
    "int4": (TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT4E2M1),
    "float16": (TensorProto.FLOAT16, TensorProto.BFLOAT16),
}


def precision_of(path: Path) -> str:
    """That of its narrowest layer. A cast at the boundary does not count."""
    with open_model(path) as file:
        model = file.model
    nodes = [node for body in (*all_graphs(model.graph), *model.functions) for node in body.node]
    weights = {t.data_type for t in all_tensors(model) if sum(dim > 1 for dim in t.dims) > 1}
    bits = {
        next((each.i for each in node.attribute if each.name == "bits"), 4)
        for node in nodes
        if node.op_type in _IN_BLOCKS
    }
    if min(bits, default=8) < 8 or not weights.isdisjoint(_WEIGHT_TYPES["int4"]):
        return "int4"
    if bits or any(word in node.op_type for node in nodes for word in _IN_INT8):
        return "int8"
    return "float32" if weights.isdisjoint(_WEIGHT_TYPES["float16"]) else "float16"


def size_of(path: Path) -> int:
    """In bytes, with the external weights that it uses."""
    with open_model(path) as file:
        places = {place_of(t, path.parent) for t in all_tensors(file.model) if t.external_data}
    return path.stat().st_size + sum(length for _, _, length in places)
