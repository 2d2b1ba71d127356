"""Knows the forms of an op that came later than the op, and how other opsets spell some of them."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper

from remodeler.onnxgraph.graph.builder import NodeBuilder

SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
# No schema lists an attribute's values, and onnxruntime takes these in any opset.
_LATER_VALUES = {
    ("Pad", "mode", b"wrap"): 19,
    ("Resize", "coordinate_transformation_mode", b"half_pixel_symmetric"): 19,
    **{(op, "reduction", b"max"): 18 for op in ("ScatterND", "ScatterElements")},
    **{(op, "reduction", b"min"): 18 for op in ("ScatterND", "ScatterElements")},
}
_TO_THE_END = 2**63 - 1


def first_opset_of_form(node: NodeProto, types: Mapping[str, TypeProto]) -> int:
    """As far as its schema does not tell."""
    if node.op_type in ("QuantizeLinear", "DequantizeLinear") and node.input[1] in types:
        scales = prod(dim.dim_value for dim in types[node.input[1]].tensor_type.shape.dim)
        return 10 if scales == 1 else 13
    if node.op_type == "Mod" and not any(each.i for each in node.attribute):
        kind = types.get(node.input[0], TypeProto()).tensor_type.elem_type
        return 28 if "FLOAT" in TensorProto.DataType.Name(kind) or kind == TensorProto.DOUBLE else 0
    return max(
        (_LATER_VALUES.get((node.op_type, a.name, a.s), 0) for a in node.attribute), default=0
    )


def respell(
    node: NodeProto,
    types: Mapping[str, TypeProto],
    constants: Mapping[str, TensorProto],
    nodes: NodeBuilder,
) -> bool:
    """Adds nodes that do the same, for the common forms that onnx's converter has no way for."""
    given: dict[str, Any] = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    op, inputs, output = node.op_type, list(node.input), node.output[0]
    if op == "Shape" and nodes.opset >= 10:
        ends = [given.get("start", 0)], [given.get("end", _TO_THE_END)]
        nodes.append("Slice", [nodes.append("Shape", inputs), *map(nodes.constant, ends)], output)
    elif op == "Reshape" and "allowzero" in given:  # which matters only for an empty tensor
        if inputs[1] not in constants or numpy_helper.to_array(constants[inputs[1]]).all():
            nodes.append(op, inputs, output)
    elif op == "Split" and "num_outputs" in given and nodes.opset >= 11:
        _split_unevenly(node, given.get("axis", 0), nodes)
    elif op == "Split" and nodes.opset >= 18 and "split" not in given:
        count = len(node.output)
        nodes.nodes.append(helper.make_node(op, inputs, node.output, num_outputs=count, **given))
    elif op == "Resize" and 11 <= nodes.opset < 13 and len(inputs) > 2:
        empty = nodes.constant([], "float32")
        nodes.append(op, [name or empty for name in inputs], output, **given)
    elif op == "LayerNormalization" and len(node.output) == 1 and inputs[0] in types:
        _normalize(node, given, types[inputs[0]].tensor_type, nodes)
    elif op in SOFTMAXES and nodes.opset < 13:  # they took all axes from theirs on as one
        rank = len(types.get(inputs[0], TypeProto()).tensor_type.shape.dim)
        if given.get("axis", -1) in (-1, rank - 1):
            nodes.append(op, inputs, output, axis=rank - 1)
    return bool(nodes.nodes)


def _normalize(
    node: NodeProto, given: Mapping[str, Any], tensor: TypeProto.Tensor, nodes: NodeBuilder
) -> None:
    """Its function body takes the variance as a difference, which cancels far from zero."""
    rank, axis = len(tensor.shape.dim), given.get("axis", -1)
    axes = list(range(axis % rank, rank) if rank else range(axis, 0))
    x, scale, *bias = filter(None, node.input)
    if is_cast := tensor.elem_type != TensorProto.FLOAT:
        x = nodes.append("Cast", [x], to=TensorProto.FLOAT)
    centred = nodes.add("Sub", x, nodes.append("ReduceMean", [x], axes=axes))
    squares = nodes.add("Pow", centred, nodes.constant(2, "float32"))
    variance = nodes.append("ReduceMean", [squares], axes=axes)
    padded = nodes.add("Add", variance, nodes.constant(given.get("epsilon", 1e-5), "float32"))
    normed = nodes.add("Div", centred, nodes.add("Sqrt", padded))
    if is_cast:
        normed = nodes.append("Cast", [normed], to=tensor.elem_type)
    scaled = nodes.append("Mul", [normed, scale], *([] if bias else node.output))
    if bias:
        nodes.append("Add", [scaled, *bias], node.output[0])


def _split_unevenly(node: NodeProto, axis: int, nodes: NodeBuilder) -> None:
    """Before `num_outputs`, all parts had one size. With it, the last may be shorter."""
    count, axes = len(node.output), nodes.constant([axis])
    length = nodes.add("Gather", nodes.add("Shape", node.input[0]), axes)
    padded = nodes.add("Add", length, nodes.constant([count - 1]))
    step = nodes.add("Div", padded, nodes.constant([count]))
    ends = [nodes.add("Mul", step, nodes.constant([part])) for part in range(count + 1)]
    for part, output in enumerate(node.output):
        nodes.append("Slice", [node.input[0], ends[part], ends[part + 1], axes], output)
