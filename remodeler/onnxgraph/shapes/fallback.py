"""Asks ONNX's own inference about a node whose op has no rule here."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import UNDEFINED
from remodeler.onnxgraph.file.protos import NodeProto, TensorProto, TypeProto
from remodeler.onnxgraph.graph.ops import canonical_domain
from remodeler.onnxgraph.shapes.constants import encode
from remodeler.onnxgraph.shapes.errors import Conflict, Undecidable
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.typeprotos import read_type, write_type
from remodeler.onnxgraph.shapes.values import Tensor, TensorList, Value


def infer_with_onnx(node: ShapeNode) -> list[Value]:
    import onnx  # slow to import, and most models never get here

    step = node.step
    domain = canonical_domain(step.domain)
    try:
        schema = onnx.defs.get_schema(step.op_type, node.opset, domain)
    except (onnx.defs.SchemaError, TypeError):
        name = f"{domain}.{step.op_type}" if domain else step.op_type
        raise Undecidable(f"`{name}` has no shape rule") from None
    dims: dict[str, Dim] = {}

    def spell(dim: Dim) -> str:
        dims[str(dim)] = dim
        return str(dim)

    types: dict[str, TypeProto] = {}
    data: dict[str, TensorProto] = {}
    for name, value in zip(step.inputs, node.inputs, strict=True):
        if value is not None:
            write_type(types.setdefault(name, TypeProto()), value, spell)
            if isinstance(value, Tensor) and (constant := _constant(value)):
                data[name] = constant
    if any(isinstance(value, Tensor) and not value.dtype for value in node.inputs):
        raise Undecidable("the type of an input is unknown")
    opsets = [onnx.helper.make_opsetid(*entry) for entry in node.scope.opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, _standalone(node), types, data, opset_imports=opsets
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        reason = str(error).strip().splitlines()[0]
        if "[ShapeInferenceError]" not in reason:
            raise Undecidable(f"ONNX rejects the node: {reason}") from None
        raise Conflict(reason.rpartition("[ShapeInferenceError]")[2].strip()) from None
    return [read_type(found.get(name, TypeProto()), dims.get) for name in step.outputs]


def types_only(node: ShapeNode) -> list[Value]:
    """The outputs without their shapes, for a node whose rule could not tell them."""
    try:
        values = infer_with_onnx(node)
    except (Undecidable, Conflict, ValueError):
        return []
    return [
        TensorList(value.dtype, None, None)
        if isinstance(value, TensorList)
        else Tensor(value.dtype if isinstance(value, Tensor) else UNDEFINED, None)
        for value in values
    ]


def _constant(tensor: Tensor) -> TensorProto | None:
    elements = tensor.elements
    numbers = [element for element in elements or () if isinstance(element, int | float)]
    if elements is None or len(numbers) < len(elements):
        return None
    return encode(tensor.dtype, [d for d in tensor.shape or () if isinstance(d, int)], numbers)


def _standalone(node: ShapeNode) -> NodeProto:
    """The node with the attributes that its function's caller gave."""
    step = node.step
    proto = NodeProto(op_type=step.op_type, input=step.inputs, output=step.outputs)
    proto.domain = canonical_domain(step.domain)
    for name, attribute in node.attributes.items():
        proto.attribute.append(attribute)
        proto.attribute[-1].name = name
    return proto
