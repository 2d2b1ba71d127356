"""Sizes as tensors, and what the source requires of them."""

from __future__ import annotations

from functools import partial, reduce

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.header import as_bound
from remodeler.backends.nnef.registry import emits
from remodeler.backends.nnef.sizes import factors_of
from remodeler.dims import Dim, maximum, symbol
from remodeler.dims.expr import Call, terms_of
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.graph import Tensor
from remodeler.ir.ops import Type


@emits
def dims(build: Emitter, op: ops.Dims) -> Tensor:
    if not any(map(build.sizes.is_opaque, op.values)):
        return build.call("tract_core_cast", list(op.values), like=op.infer([])[0], to="i64")
    return build.concat([build.reshape(_computed(build, dim), (1,)) for dim in op.values], 0)


def _computed(build: Emitter, dim: Dim) -> Tensor:
    terms = []
    for monomial, scale in terms_of(dim):
        number = [literal(scale, "int64")] if scale != 1 or not monomial else []
        terms.append(reduce(build.mul, [*number, *(_factor(build, each) for each in monomial)]))
    return reduce(build.add, terms or [literal(0, "int64")])


def _factor(build: Emitter, factor: str) -> Tensor:
    if not build.sizes.is_opaque(symbol(factor)):
        return _hidden_from_algebra(build, symbol(factor))
    measured = build.sizes.measured
    if isinstance(factor, Call) and factor not in measured:
        values = [_computed(build, argument) for argument in factor.args]
        if factor.op == "min" or factor.op == "max":
            measured[factor] = reduce(partial(build.binary, factor.op), values)
        else:
            rest = build.binary("mod", *values)
            is_rest = factor.op == "%"
            measured[factor] = rest if is_rest else build.div(build.sub(values[0], rest), values[1])
    return measured[factor]


def _hidden_from_algebra(build: Emitter, size: Dim) -> Tensor:
    """tract follows a size through casts and arithmetic, for minutes where they nest.

    It does not follow one through the sum of a vector.
    """
    pair = build.call("tract_core_cast", [size, 0], like=Type("int64", (2,)), to="i64")
    return build.reshape(build.call("sum_reduce", pair, like=Type("int64", (1,)), axes=[0]), ())


@emits
def iota(build: Emitter, op: ops.Iota) -> Tensor:
    if not build.sizes.is_opaque(op.length):
        return build.call("tract_core_range", 0, op.length, like=op.infer([])[0], step=1)
    # Only a cut can give a computed size our form of it, and tract cannot make an empty one.
    ample = op.length if build.never_below(op.length, 1) else op.length + 1
    start, end, step = literal(0, "int64"), build.scalar(ample), literal(1, "int64")
    places = build.call("tract_core_range", start, end, like=Type("int64", (None,)), step=step)
    if not build.sizes.adopt(places.shape[0], ample):
        if sum(build.sizes.is_opaque(symbol(factor)) for factor in factors_of(ample)) > 1:
            # A slice might run before tract has learnt each of these sizes.
            return build.cut(places, start, build.scalar(op.length), op.length)
        places = build.cut(places, start, end, ample)
    return build.call("slice", places, like=op.infer([])[0], axes=[0], begin=[0], end=[op.length])


@emits
def require(build: Emitter, op: ops.Require) -> list[Tensor]:
    build.requirements.append(op)
    return []


def needs_guard(requirement: ops.Require) -> bool:
    """A plain bound or a broadcast does not, since the op that it stems from fails by itself."""
    return requirement.relation != "broadcast_with" and not as_bound(requirement)


def guarded(build: Emitter, outputs: list[Tensor], open_ones: list[ops.Require]) -> list[Tensor]:
    """Make the run fail at sizes that the source refuses, where tract might give an answer.

    tract enforces no assertion. So one output needs a slice that is in range only at other sizes.
    """
    build.name = "size_check"
    if not open_ones or not outputs:
        return outputs
    faults = (build.cast(_is_broken(build, each), "int64") for each in open_ones)
    start = reduce(build.add, faults)
    index = build.cut(literal([0], "int64"), start, build.add(start, 1), 1)
    checked = build.emit(ops.Gather(0), build.unsqueeze(outputs[0], 0), index)
    return [build.squeeze(checked, 0), *outputs[1:]]


def _is_broken(build: Emitter, requirement: ops.Require) -> Tensor:
    """As a tensor, since a few nested `min` and `max` keep tract's algebra busy for minutes."""
    left, right = requirement.left, requirement.right
    if requirement.relation == "be_a_multiple_of":
        return build.binary("less", 0, build.scalar(left % maximum(right, 1)))
    gap = build.scalar(left - right)
    if requirement.relation == "reach":
        return build.binary("less", gap, 0)
    is_equal = build.binary("equal", gap, 0)
    return build.unary("not", is_equal) if requirement.relation == "equal" else is_equal
