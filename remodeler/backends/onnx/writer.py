"""Writes an exporter's model, one weight at a time."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx_ir

from remodeler.onnxgraph.file import wire
from remodeler.onnxgraph.file.file import LARGEST_LOADED
from remodeler.onnxgraph.file.placeholders import RAW_DATA, Placeholders

_INLINE_BYTES = 2**31 - 2**27  # a protobuf ends at 2 GiB, and the graph needs room too


def save(model: onnx_ir.Model, path: Path) -> None:
    """It uses the model up. `onnx_ir.save` would hold each weight three times over."""
    weights = {
        value: weight
        for value in model.graph.initializers.values()
        if (weight := value.const_value) is not None
    }
    if sum(weight.nbytes for weight in weights.values()) > _INLINE_BYTES:
        onnx_ir.save(model, path, external_data=f"{path.name}.data")
        return
    tickets, fields = Placeholders(), list[tuple[bytes, onnx_ir.TensorProtocol]]()
    for value, weight in weights.items():
        if weight.nbytes > LARGEST_LOADED and weight.dtype != onnx_ir.DataType.STRING:
            header = wire.header(RAW_DATA, weight.nbytes)
            ticket = tickets.issue(wire.Span(len(fields), len(header) + weight.nbytes))
            fields.append((header, weight))
            stand_in = onnx.TensorProto(
                dims=weight.shape.numpy(), data_type=weight.dtype, raw_data=ticket
            )
            value.const_value = onnx_ir.serde.TensorProtoTensor(stand_in)
    light = onnx_ir.to_proto(onnx_ir.external_data.load_to_model(model)).SerializeToString()
    with path.open("wb") as target:
        for piece in tickets.redeem(light):
            if isinstance(piece, wire.Span):
                header, weight = fields[piece.offset]
                target.writelines([header, weight.tobytes()])
            else:
                target.write(piece)
