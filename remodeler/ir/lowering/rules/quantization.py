"""Quantised ops, as the arithmetic that defines them. They give the same numbers, but no speed."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.rules.convolution import convolve
from remodeler.ir.lowering.rules.matrices import matmul
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.weights import dtype_of
from remodeler.model.dtypes import INTEGER_RANGES


def _spread(node: SourceNode, index: int) -> Tensor:
    """A scale or a zero point, shaped to broadcast over the first input."""
    build, x, tensor = node.build, node[0], node[index]
    if tensor.shape in ((), (1,)):
        return build.reshape(tensor, ())
    axis = node.axis(node.attribute("axis", 1))
    if block := node.attribute("block_size", 0):
        return build.emit(ops.Gather(axis), tensor, build.div(build.iota(x.shape[axis]), block))
    return build.along(tensor, axis, x.rank)


def _saturated(node: SourceNode, x: Tensor, dtype: str) -> Tensor:
    if dtype not in INTEGER_RANGES:
        raise Unsupported(f"it quantises to {dtype}")
    low, high = map(float, INTEGER_RANGES[dtype])
    return node.build.cast(node.build.emit(ops.Activation("clip", low, high), x), dtype)


@lowers("QuantizeLinear")
def _quantize(node: SourceNode) -> Tensor:
    build, scale = node.build, _spread(node, 1)
    if precision := node.attribute("precision", 0):
        scale = build.cast(scale, dtype_of(precision))
    steps = build.unary("round", build.div(build.cast(node[0], scale.dtype), scale))
    steps = build.cast(steps, "float32")
    if node.has(2):
        shifted = build.add(steps, build.cast(_spread(node, 2), "float32"))
        return _saturated(node, shifted, node[2].dtype)
    return _saturated(node, steps, dtype_of(node.attribute("output_dtype", 0) or 2))


@lowers("DequantizeLinear")
def _dequantize(node: SourceNode) -> Tensor:
    build, steps = node.build, node.build.cast(node[0], "float32")
    if node.has(2):
        steps = build.sub(steps, build.cast(_spread(node, 2), "float32"))
    dtype = node.attribute("output_dtype", 0)
    y = build.mul(steps, build.cast(_spread(node, 1), "float32"))
    return build.cast(y, dtype_of(dtype) if dtype else node[1].dtype)


@lowers("DynamicQuantizeLinear")
def _dynamic_quantize(node: SourceNode) -> list[Tensor]:
    build, x = node.build, node[0]
    low = build.binary("min", build.reshape(build.reduce("min", x, range(x.rank)), ()), 0)
    high = build.binary("max", build.reshape(build.reduce("max", x, range(x.rank)), ()), 0)
    scale = build.select(build.binary("equal", low, high), 1, build.div(build.sub(high, low), 255))
    zero = build.unary("round", build.unary("neg", build.div(low, scale)))
    steps = build.add(build.unary("round", build.div(x, scale)), zero)
    return [_saturated(node, steps, "uint8"), scale, _saturated(node, zero, "uint8")]


def _per_channel(node: SourceNode, index: int, dtype: str, axis: int, rank: int) -> Tensor:
    """One number, or one for each position of an axis."""
    x = node.build.cast(node[index], dtype)
    if x.shape in ((), (1,)):
        return node.build.reshape(x, ())
    return node.build.along(x, axis % rank, rank) if x.rank == 1 else x


def _centred(node: SourceNode, index: int, zero: int, axis: int) -> Tensor:
    """Less its zero point, in float64, which holds every sum of such products exactly."""
    x = node.build.cast(node[index], "float64")
    if not node.has(zero):
        return x
    return node.build.sub(x, _per_channel(node, zero, "float64", axis, x.rank))


@lowers("MatMulInteger")
def _matmul_integer(node: SourceNode) -> Tensor:
    product = matmul(node.build, _centred(node, 0, 2, -2), _centred(node, 1, 3, -1))
    return node.build.cast(product, "int32")


@lowers("ConvInteger")
def _conv_integer(node: SourceNode) -> Tensor:
    sums = convolve(node, _centred(node, 0, 2, 1), _centred(node, 1, 3, 0))
    return node.build.cast(sums, "int32")


def _requantized(node: SourceNode, sums: Tensor, axes: tuple[int, int]) -> Tensor:
    """`axes` are those of the sums along which the scales of the two operands run."""
    build = node.build
    first, second, result, zero = (
        _per_channel(node, index, "float32", axis, sums.rank)
        for index, axis in zip((1, 4, 6, 7), (*axes, axes[0], axes[0]), strict=True)
    )
    scaled = build.mul(build.cast(sums, "float32"), build.div(build.mul(first, second), result))
    return _saturated(node, build.add(build.unary("round", scaled), zero), node[7].dtype)


@lowers("QLinearMatMul")
def _quantized_matmul(node: SourceNode) -> Tensor:
    sums = matmul(node.build, _centred(node, 0, 2, -2), _centred(node, 3, 5, -1))
    return _requantized(node, sums, (-2 if node[3].rank > 1 else -1, -1))


@lowers("QLinearConv")
def _quantized_conv(node: SourceNode) -> Tensor:
    bias = [node.build.cast(vector, "float64") for vector in node.tensors(8)]
    sums = convolve(node, _centred(node, 0, 2, 1), _centred(node, 3, 5, 0), *bias)
    return _requantized(node, sums, (1, 1))
