"""Matrix products."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.onnxgraph.shapes.broadcasting import broadcast, broadcast_shapes
from remodeler.onnxgraph.shapes.errors import Conflict
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.values import Shape, Tensor


def multiplied(node: ShapeNode, a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise Conflict("a scalar is no matrix")
    node.facts.require_equal(a[-1], b[-2] if len(b) > 1 else b[0], "the inner sizes")
    batch = broadcast_shapes(node.facts, a[:-2], b[:-2]) or ()
    return batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


@shape_rule("MatMul")
def _mat_mul(node: ShapeNode) -> Tensor:
    return node.output(multiplied(node, node.shape(0), node.shape(1)))


def gemm_shape(node: ShapeNode, second: int) -> Shape:
    any_rank = not node.step.domain and node.opset >= 29
    a, b = node.shape(0, None if any_rank else 2), node.shape(second, 2)
    if node.attribute("transA", 0):
        a = a[:-2] + a[-2:][::-1]
    return multiplied(node, a, b[::-1] if node.attribute("transB", 0) else b)


@shape_rule("Gemm")
@shape_rule("FusedGemm", domain=MICROSOFT)
def _gemm(node: ShapeNode) -> Tensor:
    return node.output(gemm_shape(node, 1))


@shape_rule("FusedMatMul", "TransposeMatMul", "GemmFastGelu", domain=MICROSOFT)
def _fused_mat_mul(node: ShapeNode) -> Tensor:
    def operand(index: int, side: str) -> Shape:
        shape = node.shape(index)
        if len(shape) > 2 and node.attribute(f"transBatch{side}", 0):
            shape = (*shape[1:-1], shape[0], shape[-1])
        if len(shape) > 1 and node.attribute(f"trans{side}", 0):
            shape = (*shape[:-2], shape[-1], shape[-2])
        return shape

    return node.output(multiplied(node, operand(0, "A"), operand(1, "B")))


@shape_rule("Det")
def _determinant(node: ShapeNode) -> Tensor:
    *batch, rows, columns = node.shape(0)
    node.facts.require_equal(rows, columns, "the rows and columns")
    return node.output(batch)


@shape_rule("Einsum")
def _einsum(node: ShapeNode) -> Tensor:
    left, arrow, right = node.attribute("equation").replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(node.inputs):
        raise Conflict(f"the equation has {len(terms)} terms for {len(node.inputs)} inputs")
    sizes: dict[str, Dim] = {}
    batch: Shape = ()
    for index, term in enumerate(terms):
        head, dots, tail = term.partition("...")
        shape = node.shape(index, None if dots else len(term))
        end = len(shape) - len(tail)
        if end < len(head):
            raise Conflict(f"input {index} has too few axes for `{term}`")
        batch = broadcast_shapes(node.facts, batch, shape[len(head) : end]) or ()
        for letter, dim in zip(head + tail, shape[: len(head)] + shape[end:], strict=True):
            sizes[letter] = broadcast(node.facts, sizes.get(letter, 1), dim)
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in sizes if left.count(letter) == 1))
    head, dots, tail = right.partition("...")
    return node.output(
        (*map(sizes.__getitem__, head), *(batch if dots else ()), *map(sizes.__getitem__, tail))
    )
