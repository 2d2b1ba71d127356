"""Builds dims from other dims: min and max, substitution, evaluation and solving."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from remodeler.dims.bounds import Interval, Ranges, never_below
from remodeler.dims.expr import Call, Dim, Expr, symbol, symbols_of, terms_of


def minimum(*dims: Dim, ranges: Ranges | None = None) -> Dim:
    return _extreme("min", dims, ranges)


def maximum(*dims: Dim, ranges: Ranges | None = None) -> Dim:
    return _extreme("max", dims, ranges)


def _extreme(op: Literal["min", "max"], dims: tuple[Dim, ...], ranges: Ranges | None) -> Dim:
    names = sorted(frozenset().union(*map(symbols_of, dims)))
    relevant = tuple([(name, ranges[name]) for name in names if name in ranges]) if ranges else ()
    return _extreme_within(op, dims, relevant)


@lru_cache(maxsize=4096)
def _extreme_within(
    op: Literal["min", "max"], dims: tuple[Dim, ...], relevant: tuple[tuple[str, Interval], ...]
) -> Dim:
    ranges = dict(relevant)

    def wins(a: Dim, b: Dim) -> bool:
        return never_below(a, b, ranges) if op == "max" else never_below(b, a, ranges)

    for dim in sorted(dims, key=lambda dim: len(str(dim))):
        if all(wins(dim, other) for other in dims):
            return dim
    flat = {candidate for dim in dims for candidate in _candidates(op, dim)}
    kept: list[Dim] = []
    for dim in sorted(flat, key=lambda dim: (isinstance(dim, int), str(dim))):
        if not any(wins(other, dim) for other in kept):
            kept = [other for other in kept if not wins(dim, other)] + [dim]
    return kept[0] if len(kept) == 1 else symbol(Call(op, tuple(kept)))


def _candidates(op: str, dim: Dim) -> list[Dim]:
    """The dims that this one is the extreme of: `max(T, 4)//2 - 1` is `max(T//2 - 1, 1)`."""
    varying = [term for term in terms_of(dim) if term[0]]
    if len(varying) != 1 or len(varying[0][0]) != 1 or varying[0][1] < 0:
        return [dim]
    (call,), scale = varying[0]
    if not isinstance(call, Call):
        return [dim]
    if by := call.constant_divisor:
        inner = [candidate // by for candidate in _candidates(op, call.args[0])]
    else:
        inner = list(call.args) if call.op == op else [symbol(call)]
    return [dim + scale * (candidate - symbol(call)) for candidate in inner]


def substitute(dim: Dim, values: Mapping[str, Dim], ranges: Ranges | None = None) -> Dim:
    """Replace symbols, all at once. `ranges`, of the symbols that result, settle min and max."""
    if isinstance(dim, int) or (ranges is None and not any(s in values for s in symbols_of(dim))):
        return dim
    total: Dim = 0
    for monomial, coefficient in dim.terms:
        product: Dim = coefficient
        for factor in monomial:
            if isinstance(factor, Call):
                product *= _call(
                    factor, [substitute(a, values, ranges) for a in factor.args], ranges
                )
            else:
                product *= values[factor] if factor in values else symbol(factor)
        total += product
    return total


def _call(call: Call, args: list[Dim], ranges: Ranges | None) -> Dim:
    if call.op == "//":
        return args[0] // args[1]
    if call.op == "%":
        return args[0] % args[1]
    return _extreme(call.op, tuple(args), ranges)


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int:
    """The dim's value. It adds no `+ 0` or `* 1`, so sizes that a tracer records stay lean."""
    if not isinstance(dim, Expr):
        return dim
    total = None
    for monomial, coefficient in dim.terms:
        product = None if coefficient == 1 and monomial else coefficient
        for factor in monomial:
            value = _evaluate_call(factor, sizes) if isinstance(factor, Call) else sizes[factor]
            product = value if product is None else product * value
        assert product is not None
        total = product if total is None else total + product
    assert total is not None
    return total


def _evaluate_call(call: Call, sizes: Mapping[str, int]) -> int:
    values = [evaluate(arg, sizes) for arg in call.args]
    if call.op == "//":
        return values[0] // values[1]
    if call.op == "%":
        return values[0] % values[1]
    return min(values) if call.op == "min" else max(values)


def solve(dim: Dim, name: str, size: Dim) -> Dim | None:
    """The symbol's value where `dim` comes to `size`; None unless `dim` is linear in it."""
    scale = dict(dim.terms).get((name,)) if isinstance(dim, Expr) else None
    if scale is None:
        return None
    rest = dim - scale * symbol(name)
    return None if name in symbols_of(rest) else (size - rest) // scale
