"""Products of matrices, and Einsum."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from string import ascii_letters

from remodeler.onnxgraph.editing.batching.builder import Builder
from remodeler.onnxgraph.editing.batching.errors import NoRule
from remodeler.onnxgraph.editing.batching.lanes import Lane, broadcasting, positions, seat
from remodeler.onnxgraph.editing.batching.node import BatchNode
from remodeler.onnxgraph.editing.batching.places import FRONT, Operand
from remodeler.onnxgraph.editing.batching.registry import batch_rule
from remodeler.onnxgraph.editing.batching.row_moves import moved, padded, reshaped
from remodeler.onnxgraph.editing.batching.rules.elementwise import combined
from remodeler.onnxgraph.editing.batching.rules.reduction import before
from remodeler.onnxgraph.shapes.registry import MICROSOFT
from remodeler.onnxgraph.shapes.values import Shape


def product(
    build: Builder,
    operands: Sequence[Operand | None],
    shape: Shape,
    emit: Callable[[list[str]], str],
    right: int = 1,
) -> Operand:
    """A MatMul of the first operand and that at `right`, whose result has this shape."""
    operands, a, b, full = list(operands), operands[0], operands[right], shape
    assert a and b
    if len(b.shape) == 1:
        b, full = reshaped(build, b, (*b.shape, 1)), (*full, 1)
    if len(a.shape) == 1:
        a, full = reshaped(build, a, (1, *a.shape)), (*full[:-1], 1, full[-1])
    rank = len(full)
    a, b = (padded(build, each, rank) if each.place else each for each in (a, b))
    operands[0], operands[right] = a, b
    ranks = {0: len(a.shape), right: len(b.shape)}
    # Any other input is a scale or a zero point, and may have an entry for each row or column.
    is_plain = all(
        not each or not each.shape or each.shape == (1,)
        for index, each in enumerate(operands)
        if index not in ranks
    )

    def lanes() -> Iterator[Lane]:
        for axis, added in positions(rank, a.place or b.place):
            if axis < rank - 2 + added:
                yield broadcasting(ranks, rank, axis, added)
            elif axis == rank - 2 and (is_plain or len(b.shape) == 2):
                yield Lane({0: len(a.shape) - 2}, [axis])
            elif axis == rank - 1 and is_plain and not added:
                yield Lane({right: len(b.shape) - 1}, [axis])

    seating = seat(build, operands, lanes())
    result = Operand(emit(seating.names), full, seating.place(seating.lane.outputs[0]))
    return reshaped(build, result, shape)


@batch_rule("MatMul QLinearMatMul")
def matmul(node: BatchNode) -> Operand:
    right = 3 if node.step.op_type == "QLinearMatMul" else 1
    operands, shape = node.operands(), node.result_shape()
    return product(node.build, operands, shape, lambda names: node.emit(names)[0], right)


@batch_rule("MatMulNBits", MICROSOFT)
def _packed_matmul(node: BatchNode) -> list[Operand]:
    return node.run(before(node, len(node.operand(0).shape) - 1))


@batch_rule("Gemm")
@batch_rule("FusedGemm", MICROSOFT)
def _gemm(node: BatchNode) -> Operand | Sequence[Operand]:
    build, operands, shape = node.build, node.operands(), node.result_shape()
    flips = node.attribute("transA", 0), node.attribute("transB", 0)
    if node.varies(0) != node.varies(1):
        side = int(node.varies(1))
        inputs = {side: side ^ flips[side]}
        if node.has(2):
            bias = operands[2] = padded(build, node.operand(2), 2 * node.varies(2))
            inputs |= broadcasting({2: len(bias.shape)}, 2, side, False).inputs
        if not node.varies(2) or padded(build, node.operand(2), 2).shape[side] == shape[side]:
            return node.run(seat(build, operands, [Lane(inputs, [side], broadcasts=[2])]))
    if node.step.domain == MICROSOFT:
        raise NoRule("several of its inputs differ between rows")
    pair = [_flipped(build, node.operand(i)) if flips[i] else node.operand(i) for i in (0, 1)]
    if node.varies(0) or node.varies(1):
        result = product(build, pair, shape, lambda names: build.add("MatMul", *names))
    else:
        result = Operand(build.add("MatMul", pair[0].name, pair[1].name), shape)
    result = _scaled(node, result, "alpha")
    if not node.has(2):
        return result
    return combined(build, "Add", shape, result, _scaled(node, node.operand(2), "beta"))


def _flipped(build: Builder, matrix: Operand) -> Operand:
    matrix = moved(build, matrix, FRONT) if matrix.place else matrix
    name = build.add("Transpose", matrix.name, perm=[0, 2, 1] if matrix.place else [1, 0])
    return Operand(name, matrix.shape[::-1], matrix.place)


def _scaled(node: BatchNode, operand: Operand, attribute: str) -> Operand:
    if (factor := node.attribute(attribute, 1.0)) == 1:
        return operand
    constant = node.build.constant(factor, node.dtype(0))
    return operand._replace(name=node.build.add("Mul", operand.name, constant))


@batch_rule("Einsum")
def _einsum(node: BatchNode) -> list[Operand]:
    left, arrow, right = node.attribute("equation").replace(" ", "").partition("->")
    terms = left.split(",")
    if not arrow:
        single = sorted(c for c in left if c.isalpha() and left.count(c) == 1)
        right = ("..." if "..." in left else "") + "".join(single)
    labels = [_labels(term, len(node.operand(i).shape)) for i, term in enumerate(terms)]
    lanes = [
        Lane({i: own.index(label) for i, own in enumerate(labels) if label in own}, [axis])
        for axis, label in enumerate(_labels(right, len(node.result_shape())))
        if all(own.count(label) < 2 for own in labels)
    ]
    varying = [index for index in range(len(terms)) if node.varies(index)]
    seating = node.seat([*lanes, Lane(dict.fromkeys(varying, 0), [0], added=True)])
    if not seating.lane.added:
        return node.run(seating)
    letter = next(c for c in ascii_letters if c not in left)
    terms = [letter * (index in varying) + term for index, term in enumerate(terms)]
    return node.run(seating, equation=f"{','.join(terms)}->{letter}{right}")


def _labels(term: str, rank: int) -> list[str | int]:
    """A letter for each axis, or its distance from the end of the ellipsis."""
    head, _, tail = term.partition("...")
    return [*head, *reversed(range(rank - len(head) - len(tail))), *tail]
