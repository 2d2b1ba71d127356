"""Matrix products."""

from __future__ import annotations

from collections import Counter
from string import ascii_letters

from remodeler.ir import ops
from remodeler.ir.builder import Builder
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.base import broadcast, volume


def matmul(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """As NumPy's, which takes vectors and any two ranks."""
    if b.rank == 1:
        y = matmul(build, a, build.unsqueeze(b, 1))
        return build.squeeze(y, y.rank - 1)
    if a.rank == 1:
        y = matmul(build, build.unsqueeze(a, 0), b)
        return build.squeeze(y, y.rank - 2)
    rank = max(a.rank, b.rank)
    b = b if b.rank == 2 else build.with_rank(b, rank)
    return build.emit(ops.MatMul(), build.with_rank(a, rank), b)


@lowers("MatMul")
def _matmul(node: SourceNode) -> Tensor:
    return matmul(node.build, node[0], node[1])


@lowers("Gemm", since=7)
def gemm(node: SourceNode) -> Tensor:
    build, a = node.build, node[0]
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    if not is_float(a.dtype) and (alpha % 1 or beta % 1):
        raise Unsupported("it scales integers by a fraction")
    if node.attribute("transA", 0) and a.rank > 1:
        a = build.move_axis(a, a.rank - 1, a.rank - 2)
    op = ops.MatMul(transpose_b=bool(node.attribute("transB", 0)))
    y = build.emit(op, build.with_rank(a, 2), node[1])
    y = build.squeeze(y, 0) if a.rank == 1 else y
    if alpha != 1:
        y = build.mul(y, alpha)
    if not node.has(2) or beta == 0:
        return y
    return build.add(y, node[2] if beta == 1 else build.mul(node[2], beta))


@lowers("Einsum")
def _einsum(node: SourceNode) -> Tensor:
    return einsum(node.build, node.attribute("equation"), node.tensors())


def einsum(build: Builder, equation: str, tensors: list[Tensor]) -> Tensor:
    terms, wanted = _subscripts(equation, [x.rank for x in tensors])
    x, letters = _without_repeats(build, tensors[0], terms[0])
    for position in range(1, len(tensors)):
        kept = set(wanted).union(*terms[position + 1 :])
        other = _without_repeats(build, tensors[position], terms[position])
        x, letters = _contract(build, (x, letters), other, kept)
    x, letters = _summed(build, x, letters, set(wanted))
    return build.transpose(x, [letters.index(letter) for letter in wanted])


def _subscripts(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with letters in the place of `...`."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in ascii_letters if letter not in equation)[: max(hidden)]
    if not arrow:
        counts = Counter(letter for letter in left if letter.isalpha())
        result = "..." + "".join(sorted(letter for letter, n in counts.items() if n == 1))
    spelt = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return spelt, result.replace("...", spare)


def _without_repeats(build: Builder, x: Tensor, letters: str) -> tuple[Tensor, str]:
    """A letter that stands twice takes a diagonal."""
    for last in reversed(range(len(letters))):
        first = letters.index(letters[last])
        if first != last:
            places = build.iota(x.shape[first], first, x.rank)
            places = build.expand(places, (*x.shape[:last], 1, *x.shape[last + 1 :]))
            x = build.squeeze(build.emit(ops.GatherElements(last), x, places), last)
            letters = letters[:last] + letters[last + 1 :]
    return x, letters


def _summed(build: Builder, x: Tensor, letters: str, kept: set[str]) -> tuple[Tensor, str]:
    axes = [axis for axis, letter in enumerate(letters) if letter not in kept]
    left = "".join(letter for letter in letters if letter in kept)
    return build.squeeze(build.reduce("sum", x, axes), *axes), left


def _contract(
    build: Builder, first: tuple[Tensor, str], second: tuple[Tensor, str], kept: set[str]
) -> tuple[Tensor, str]:
    a, left = _summed(build, *first, kept | set(second[1]))
    b, right = _summed(build, *second, kept | set(left))
    batch = [letter for letter in left if letter in right and letter in kept]
    inner = [letter for letter in left if letter in right and letter not in kept]
    rows = [letter for letter in left if letter not in right]
    columns = [letter for letter in right if letter not in left]
    a = build.transpose(a, [left.index(letter) for letter in batch + rows + inner])
    b = build.transpose(b, [right.index(letter) for letter in batch + inner + columns])
    outer, middle = len(batch), len(batch) + len(rows)
    height, width = a.shape[outer:middle], b.shape[outer + len(inner) :]
    depth = broadcast([a.shape[middle:], b.shape[outer : outer + len(inner)]])
    a = build.expand(a, (*a.shape[:middle], *depth))
    b = build.expand(b, (*b.shape[:outer], *depth, *width))
    a = build.reshape(a, (*a.shape[:outer], volume(height), volume(depth)))
    b = build.reshape(b, (*b.shape[:outer], volume(depth), volume(width)))
    y = matmul(build, a, b)
    return build.reshape(y, (*y.shape[:outer], *height, *width)), "".join(batch + rows + columns)
