"""Ops that work element by element, with or without broadcasting."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.lanes import (
    Seating,
    beside,
    broadcasting,
    positions,
    seat,
)
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import moved, padded
from remodeler.onnxgraph.shapes.registry import MICROSOFT, ML
from remodeler.onnxgraph.shapes.values import Shape


@batch_rule(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitCast BitwiseNot Cast Ceil Celu Cos Cosh Elu "
    "Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not "
    "Reciprocal RegexFullMatch Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign "
    "Sqrt Swish Tan Tanh ThresholdedRelu"
)
@batch_rule("Gelu QuickGelu QLinearLeakyRelu QLinearSigmoid", MICROSOFT)
@batch_rule("Binarizer CategoryMapper LabelEncoder", ML)
def unary(node: BatchNode) -> list[Operand]:
    """Any further input is a setting."""
    return node.run(node.seat(beside(node.operand(0), (), outputs=2)))


@batch_rule("Bernoulli RandomNormalLike RandomUniformLike")
def _random_like(node: BatchNode) -> list[Operand]:
    data = node.operand(0)
    place = data.place or FRONT
    return node.results(node.emit([moved(node.build, data, place).name]), [place])


@batch_rule("Dropout")
def _dropout(node: BatchNode) -> list[Operand]:
    if not node.has(2):
        return unary(node)
    node.require_shared(1, 2)
    data = node.operand(0)
    place = data.place or FRONT  # in training mode, each row gets a mask of its own
    names = [moved(node.build, data, place).name, *node.names()[1:]]
    return node.results(node.emit(names), [place, place])


@batch_rule("Identity")
def _identity(node: BatchNode) -> Operand:
    return node.operand(0)


@batch_rule("CastLike")
def _cast_like(node: BatchNode) -> Operand:
    return node.operand(0)._replace(name=node.emit(node.names())[0])


def lined_up(
    build: Builder, operands: Sequence[Operand | None], rank: int, indices: Sequence[int]
) -> Seating:
    """The operands at these indices, ready to be broadcast against each other."""
    operands = [
        padded(build, operand, rank) if operand and operand.place and index in indices else operand
        for index, operand in enumerate(operands)
    ]
    ranks = {i: len(operand.shape) for i in indices if (operand := operands[i])}
    first = next((operand.place for operand in operands if operand and operand.place), None)
    lanes = (broadcasting(ranks, rank, *position) for position in positions(rank, first))
    return seat(build, operands, lanes)


def combined(build: Builder, op: str, shape: Shape, *operands: Operand) -> Operand:
    """A new broadcasting node, whose result has this shape in the original."""
    if not any(operand.place for operand in operands):
        return Operand(build.add(op, *(operand.name for operand in operands)), shape)
    seating = lined_up(build, operands, len(shape), range(len(operands)))
    return Operand(build.add(op, *seating.names), shape, seating.place(seating.lane.outputs[0]))


@batch_rule(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
    "LessOrEqual Max Mean Min Mod Mul Or Pow StringConcat Sub Sum Where Xor"
)
def _broadcasting(node: BatchNode) -> list[Operand]:
    indices = range(len(node.step.inputs))
    return node.run(lined_up(node.build, node.operands(), len(node.result_shape()), indices))


@batch_rule("PRelu")
def _prelu(node: BatchNode) -> list[Operand]:
    """Only the slope broadcasts."""
    operands = node.operands()
    if not node.varies(0):
        operands[0] = moved(node.build, node.operand(0), FRONT)
    return node.run(lined_up(node.build, operands, len(node.result_shape()), (0, 1)))


@batch_rule("QLinearAdd QLinearMul", MICROSOFT)
def _quantized_pair(node: BatchNode) -> list[Operand]:
    return node.run(lined_up(node.build, node.operands(), len(node.result_shape()), (0, 3)))


@batch_rule("Clip")
def _clip(node: BatchNode) -> Operand | Sequence[Operand]:
    if not (node.varies(1) or node.varies(2)):
        return unary(node)
    result = node.operand(0)
    for index, op in ((1, "Max"), (2, "Min")):
        if node.has(index):
            result = combined(node.build, op, node.result_shape(), result, node.operand(index))
    return result
