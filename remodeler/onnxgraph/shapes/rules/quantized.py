"""Quantized ops, which have the shapes of their float counterparts."""

from __future__ import annotations

from remodeler.onnxgraph.file.dtypes import FLOAT, INT32, UINT8
from remodeler.onnxgraph.shapes.broadcasting import broadcast_shapes
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.rules.convolution import convolved, pooled
from remodeler.onnxgraph.shapes.rules.joining import concatenated
from remodeler.onnxgraph.shapes.rules.matrices import gemm_shape, multiplied
from remodeler.onnxgraph.shapes.rules.unary import like_input
from remodeler.onnxgraph.shapes.values import Tensor

shape_rule("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax", domain=MICROSOFT)(like_input)


@shape_rule("QuantizeLinear")
@shape_rule("QuantizeLinear", domain=MICROSOFT)
def _quantize(node: ShapeNode) -> Tensor:
    dtype = node.dtype(2) if node.has(2) else node.attribute("output_dtype", 0) or UINT8
    return Tensor(dtype, node.tensor(0).shape)


@shape_rule("DequantizeLinear")
@shape_rule("DequantizeLinear", domain=MICROSOFT)
def _dequantize(node: ShapeNode) -> Tensor:
    return Tensor(node.attribute("output_dtype", 0) or node.dtype(1), node.tensor(0).shape)


@shape_rule("DynamicQuantizeLinear")
def _dynamic_quantize(node: ShapeNode) -> list[Tensor]:
    return [Tensor(UINT8, node.tensor(0).shape), Tensor(FLOAT, ()), Tensor(UINT8, ())]


@shape_rule("ConvInteger")
def _conv_integer(node: ShapeNode) -> Tensor:
    return Tensor(INT32, convolved(node, 1))


@shape_rule("QLinearConv")
@shape_rule("QLinearConv", domain=MICROSOFT)
def _linear_conv(node: ShapeNode) -> Tensor:
    return Tensor(node.dtype(7), convolved(node, 3, node.attribute("channels_last", 0)))


@shape_rule("MatMulInteger")
def _mat_mul_integer(node: ShapeNode) -> Tensor:
    return Tensor(INT32, multiplied(node, node.shape(0), node.shape(1)))


@shape_rule("QLinearMatMul")
def _linear_mat_mul(node: ShapeNode) -> Tensor:
    return Tensor(node.dtype(7), multiplied(node, node.shape(0), node.shape(3)))


@shape_rule("DynamicQuantizeMatMul", "MatMulIntegerToFloat", domain=MICROSOFT)
def _mat_mul_to_float(node: ShapeNode) -> Tensor:
    return Tensor(node.dtype(2), multiplied(node, node.shape(0), node.shape(1)))


@shape_rule("MatMulNBits", "MatMulBnb4", domain=MICROSOFT)
def _mat_mul_packed(node: ShapeNode) -> Tensor:
    weights = node.attribute("K"), node.attribute("N")
    transposed = node.attribute("transB", 1)
    return node.output(multiplied(node, node.shape(0), weights if transposed else weights[::-1]))


@shape_rule("QGemm", domain=MICROSOFT)
def _gemm(node: ShapeNode) -> Tensor:
    return Tensor(node.dtype(8) if node.has(8) else FLOAT, gemm_shape(node, 3))


@shape_rule("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def _linear_arithmetic(node: ShapeNode) -> Tensor:
    return node.output(broadcast_shapes(node.facts, node.shape(0), node.shape(3)))


@shape_rule("QLinearWhere", domain=MICROSOFT)
def _linear_where(node: ShapeNode) -> Tensor:
    shape = broadcast_shapes(node.facts, node.shape(1), node.shape(4))
    return Tensor(node.dtype(1), broadcast_shapes(node.facts, node.shape(0), shape))


@shape_rule("QLinearConcat", domain=MICROSOFT)
def _linear_concat(node: ShapeNode) -> Tensor:
    joined = concatenated(node, node.tensors()[2::3], node.attribute("axis"))
    return Tensor(node.dtype(1), joined.shape)


@shape_rule("QLinearAveragePool", domain=MICROSOFT)
def _linear_pool(node: ShapeNode) -> Tensor:
    return node.output(pooled(node, node.attribute("channels_last", 0)))


@shape_rule("GatherBlockQuantized", domain=MICROSOFT)
def _gather_quantized(node: ShapeNode) -> Tensor:
    dims = list(node.shape(0))
    if node.dtype(0) == UINT8:  # a byte holds several elements
        dims[-1] *= 8 // node.attribute("bits", 4)
    axis = node.axis(node.attribute("gather_axis", 0), len(dims))
    return Tensor(node.dtype(2), (*dims[:axis], *node.shape(1), *dims[axis + 1 :]))
