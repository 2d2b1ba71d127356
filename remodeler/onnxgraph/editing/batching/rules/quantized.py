"""Quantization. Where the original finds its scale in the data, each row gets its own."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.onnxgraph.editing.batching.errors import NeedsGroups, NoRule
from remodeler.onnxgraph.editing.batching.lanes import Lane, beside
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand, Place
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import moved, reshaped
from remodeler.onnxgraph.editing.batching.rules.elementwise import combined
from remodeler.onnxgraph.editing.batching.rules.matrices import matmul, product
from remodeler.onnxgraph.file.dtypes import FLOAT, INT32, UINT8
from remodeler.onnxgraph.shapes.registry import MICROSOFT
from remodeler.onnxgraph.shapes.values import Shape


@batch_rule("QuantizeLinear DequantizeLinear")
@batch_rule("QuantizeLinear DequantizeLinear", MICROSOFT)
def _with_scale(node: BatchNode) -> list[Operand]:
    if node.attribute("block_size", 0):
        raise NoRule("it has a scale for each block")
    if node.operand(1).shape in ((), (1,)):
        return node.run(node.seat(beside(node.operand(0), ())))
    axis = node.axis(1)
    seating = node.seat(beside(node.operand(0), [axis]))
    return node.run(seating, axis=seating.shifted(axis))


@batch_rule("DynamicQuantizeLinear")
def _dynamic_quantize(node: BatchNode) -> list[Operand]:
    build, data = node.build, node.operand(0)
    if build.baked > 1:
        raise NeedsGroups
    rows = moved(build, reshaped(build, data, data.shape or (1,)), FRONT)
    rank = len(rows.shape)
    zero, one, top = (build.constant(number, FLOAT) for number in (0, 1, 255))

    def extreme(op: str) -> str:
        axes = list(range(1, rank + 1))
        if build.opset < 18:
            return build.add(op, build.add(f"Reduce{op}", rows.name, axes=axes), zero)
        return build.add(op, build.add(f"Reduce{op}", rows.name, build.constant(axes)), zero)

    def saturated(name: str) -> str:
        return build.add("Cast", build.add("Clip", name, zero, top), to=UINT8)

    low = extreme("Min")
    span = build.add("Sub", extreme("Max"), low)
    scale = build.add("Where", build.add("Greater", span, zero), build.add("Div", span, top), one)
    offset = build.add("Round", build.add("Neg", build.add("Div", low, scale)))
    steps = build.add("Round", build.add("Div", rows.name, scale))
    values = rows._replace(name=saturated(build.add("Add", steps, offset)))
    settings = [Operand(name, (1,) * rank, FRONT) for name in (scale, saturated(offset))]
    return [reshaped(build, values, data.shape), *(reshaped(build, s, ()) for s in settings)]


@batch_rule("MatMulInteger")
def _integer_matmul(node: BatchNode) -> Operand | Sequence[Operand]:
    """Runtimes take one zero point `z`, so `(a - z) @ b` becomes `a @ b - z * (ones @ b)`."""
    if not node.varies(2):
        return matmul(node)
    node.require_shared(1, 3)
    build, shape, operands = node.build, node.result_shape(), node.operands()
    if len(node.operand(1).shape) != 2 or node.operand(2).shape not in ((), (1,)):
        raise NoRule("its zero point differs between rows")
    operands[2] = None
    result = product(build, operands, shape, lambda names: node.emit(names)[0])
    ones = _ones(node, (1, node.operand(1).shape[0]))
    sums = node.emit([ones, *(each.name if each else "" for each in operands[1:])])[0]
    return _less_zero_point(
        node, result, reshaped(build, Operand(sums, (1, shape[-1])), shape[-1:])
    )


@batch_rule("ConvInteger")
def _integer_convolution(node: BatchNode) -> Operand | Sequence[Operand]:
    if not node.varies(2):
        return node.along(Lane({0: 0}, [0]))
    node.require_shared(1, 3)
    data, names = moved(node.build, node.operand(0), Place(0)), node.names()
    rest = [names[1], "", *names[3:]]
    result = Operand(node.emit([data.name, *rest])[0], node.result_shape(), data.place)
    sums = node.emit([_ones(node, data.shape), *rest])[0]
    return _less_zero_point(node, result, Operand(sums, result.shape))


def _ones(node: BatchNode, shape: Shape) -> str:
    sizes = node.build.vector([node.build.size(dim) for dim in shape])
    return node.build.add("Expand", node.build.constant(1, node.dtype(0)), sizes)


def _less_zero_point(node: BatchNode, result: Operand, sums: Operand) -> Operand:
    build, point = node.build, reshaped(node.build, node.operand(2), ())
    point = point._replace(name=build.add("Cast", point.name, to=INT32))
    excess = combined(build, "Mul", sums.shape, point, sums)
    return combined(build, "Sub", result.shape, result, excess)
