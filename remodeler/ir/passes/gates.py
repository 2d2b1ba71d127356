"""Finds `x` times a gate of `x`, however an exporter has ordered the arithmetic.

Both the gate's argument and the whole are multiplied out as polynomials, and then compared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import product
from math import isclose
from typing import NamedTuple, TypeAlias

from remodeler.ir import ops
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Node, Tensor
from remodeler.ir.passes.rewriting import Sweep, number

# The coefficient of each product, by its powers of `x` and of the gate.
Polynomial: TypeAlias = Mapping[tuple[int, int], float]

_DEPTH = 6  # arithmetic nodes in a row
_TOLERANCE = 2e-5  # exporters round their constants


class Gated(NamedTuple):
    result: ops.Activation
    gate: ops.Unary | ops.Activation
    argument: Polynomial
    whole: Polynomial


def fuse(patterns: Sequence[Gated], sweep: Sweep, node: Node) -> Tensor | None:
    if node.op not in (ops.Binary("mul"), ops.Binary("div")) or not is_float(node.inputs[0].dtype):
        return None
    for gate in dict.fromkeys(each for x in node.inputs for each in _terms(sweep, x, _DEPTH)):
        made = sweep.made_by(gate, ops.Op)
        for pattern in patterns:
            if made is None or not _is_alike(made[0], pattern.gate):
                continue
            (argument,) = made[1]
            for x in dict.fromkeys(_terms(sweep, argument, _DEPTH)):
                known = {x: {(1, 0): 1.0}, gate: {(0, 1): 1.0}}
                if (
                    x.rank == node.outputs[0].rank
                    and _equal(_expand(sweep, argument, known, _DEPTH), pattern.argument)
                    and _equal(_combine(sweep, node.op, node.inputs, known, _DEPTH), pattern.whole)
                ):
                    return sweep.build.emit(pattern.result, x)
    return None


def _is_alike(found: ops.Op, wanted: ops.Op) -> bool:
    if type(found) is not type(wanted):
        return False
    (name, *given), (due_name, *due) = astuple(found), astuple(wanted)
    pairs = zip(given, due, strict=True)
    return name == due_name and all(isclose(a, b, rel_tol=_TOLERANCE) for a, b in pairs)


def _terms(sweep: Sweep, x: Tensor, depth: int) -> Iterator[Tensor]:
    """`x`, and the variables that arithmetic makes it from."""
    if x.data is None:
        yield x
        if depth and (made := sweep.made_by(x, ops.Binary)):
            for operand in made[1]:
                yield from _terms(sweep, operand, depth - 1)


def _expand(
    sweep: Sweep, x: Tensor, known: Mapping[Tensor, Polynomial], depth: int
) -> Polynomial | None:
    if x in known:
        return known[x]
    if (value := number(x)) is not None:
        return {(0, 0): value}
    made = sweep.made_by(x, ops.Binary)
    return _combine(sweep, *made, known, depth - 1) if made and depth else None


def _combine(
    sweep: Sweep,
    op: ops.Op,
    operands: Sequence[Tensor],
    known: Mapping[Tensor, Polynomial],
    depth: int,
) -> Polynomial | None:
    a, b = (_expand(sweep, x, known, depth) for x in operands)
    if a is None or b is None:
        return None
    match op, number(operands[1]):
        case ops.Binary("add"), _:
            return {powers: a.get(powers, 0) + b.get(powers, 0) for powers in {*a, *b}}
        case ops.Binary("mul"), _:
            return _times(a, b)
        case ops.Binary("div"), float(divisor) if divisor:
            return _times(a, {(0, 0): 1 / divisor})
        case ops.Binary("pow"), 2 | 3 as power:
            return _times(a, a if power == 2 else _times(a, a))
    return None


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    total: dict[tuple[int, int], float] = defaultdict(float)
    for (i, j), (k, m) in product(a, b):
        total[i + k, j + m] += a[i, j] * b[k, m]
    return total


def _equal(found: Polynomial | None, wanted: Polynomial) -> bool:
    if found is None or found.keys() != wanted.keys():
        return False
    return all(isclose(found[powers], wanted[powers], rel_tol=_TOLERANCE) for powers in wanted)
