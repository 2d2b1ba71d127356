"""Matrix products, reductions and normalisations."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import inf
from string import ascii_lowercase

from remodeler.backends.nnef.emitter import Emitter, stretched
from remodeler.backends.nnef.registry import emits
from remodeler.backends.nnef.statements import tract_type
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.rules.matrices import einsum
from remodeler.ir.ops import Type
from remodeler.ir.ops.base import volume, with_axis

_LIMB = 22  # bits


@emits
def mat_mul(build: Emitter, op: ops.MatMul, a: Tensor, b: Tensor, *bias: Tensor) -> Tensor:
    depth, width = b.shape[:-3:-1] if op.transpose_b else b.shape[-2:]
    a = build.conform(a, (*a.shape[:-1], depth))
    if extra := a.rank - b.rank:  # as a statement, so that tied weights stay one variable
        like = Type(b.dtype, (1,) * extra + b.shape)
        b = build.call("unsqueeze", b, like=like, axes=list(range(extra)))
    if None in (batch := stretched([a.shape[:-2], b.shape[:-2]])):
        batch = op.infer([a, b])[0].shape[:-2]
        a, b = (build.expand(x, (*filter(None, batch), *x.shape[-2:])) for x in (a, b))
    like = Type(a.dtype, (*batch, a.shape[-2], width))
    sizes = zip(a.shape[:-2], b.shape[:-2], strict=True)
    if is_float(a.dtype) and any(1 in pair and build.merged & set(pair) for pair in sizes):
        y = _without_stretching(build, op, a, b, like)
    elif is_float(a.dtype):
        turned = {"transposeB": True} if op.transpose_b else {}
        y = build.call_for([like], "matmul", a, b, **turned)[0]
    else:
        y = _integer_product(
            build, a, b if op.transpose_b else build.move_axis(b, b.rank - 1, b.rank - 2)
        )
    y = build.add(y, *bias) if bias else y
    return build.emit(op.activation, y) if op.activation else y


def _without_stretching(build: Emitter, op: ops.MatMul, a: Tensor, b: Tensor, like: Type) -> Tensor:
    """tract fails to load a product in which an axis of 1 stretches to one that was merged."""
    batch, terms, operands = ascii_lowercase[: a.rank - 2], [], []
    for x, own in ((a, "MK"), (b, "NK" if op.transpose_b else "KN")):
        stretching = [axis for axis in range(len(batch)) if x.shape[axis] != like.shape[axis]]
        terms.append("".join(name for i, name in enumerate(batch) if i not in stretching) + own)
        operands.append(build.squeeze(x, *stretching))
    equation = f"{','.join(terms)}->{batch}MN"
    if build.is_static:
        return einsum(build, equation, operands)
    sums = tract_type(a.dtype)
    return build.call("tract_core_einsum", operands, like=like, expr=equation, acc=sums)


def _integer_product(build: Emitter, rows: Tensor, columns: Tensor) -> Tensor:
    """tract has no kernel for most integers, and a float would round a large one."""
    last = rows.rank
    terms = build.mul(build.unsqueeze(rows, last - 1), build.unsqueeze(columns, last - 2))
    return build.squeeze(build.reduce("sum", terms, [last]), last)


@emits
def reduce(build: Emitter, op: ops.Reduce, x: Tensor) -> Tensor:
    shape = tuple(1 if axis in op.axes else dim for axis, dim in enumerate(x.shape))
    like, axes = op.infer([x])[0], list(op.axes)
    if x.dtype == "bool" and op.function in ("max", "min"):
        operation = "any_reduce" if op.function == "max" else "all_reduce"
        return build.call(operation, x, like=like, axes=axes)
    if is_float(x.dtype) and op.function in ("max", "min"):
        # tract starts from the last finite number, and so gives that for infinities alone.
        start = literal(inf if op.function == "min" else -inf, x.dtype)
        if 0 in x.shape:
            return build.expand(start, shape)
        is_void = build.reduce("min", build.binary("equal", x, start), axes)
        found = build.call(f"{op.function}_reduce", x, like=like, axes=axes)
        return build.select(is_void, start, found)
    if x.dtype == "bool":
        return build.cast(build.emit(op, build.cast(x, "int64")), like.dtype)
    if x.dtype == "float16" and op.function in ("sum", "mean", "prod"):
        return build.via("float32", partial(build.emit, op), x)  # tract would add up in float16
    if op.function == "mean" and (build.is_rounded_later or not is_float(x.dtype)):
        wide = x if is_float(x.dtype) else build.cast(x, "int64")
        count = build.scalar(volume(x.shape[axis] for axis in axes), wide.dtype)
        return build.cast(build.div(build.emit(replace(op, function="sum"), wide), count), x.dtype)
    if op.function == "sum" and not is_float(x.dtype) and x.dtype != "int32":
        return build.via("int64", partial(_wide_sum, build, op), x)
    operation = "tract_core_product_reduce" if op.function == "prod" else f"{op.function}_reduce"
    return build.call(operation, x, like=like, axes=axes)


def _wide_sum(build: Emitter, op: ops.Reduce, x: Tensor) -> Tensor:
    """tract adds integers up in 32 bits. In float64, each third of the 64 adds up exactly."""
    parts = []
    for shift in range(0, 64, _LIMB):
        limb = build.map("tract_shr", x, literal(shift, "int64")) if shift else x
        limb = build.map("tract_core_bitand", limb, literal(2**_LIMB - 1, "int64"))
        total = build.via("float64", partial(build.emit, op), limb)
        parts.append(build.map("tract_shl", total, literal(shift, "int64")) if shift else total)
    low, middle, high = parts
    return build.add(build.add(low, middle), high)


@emits
def cum_sum(build: Emitter, op: ops.CumSum, x: Tensor) -> Tensor:
    return build.call("tract_core_cumsum", x, axis=op.axis, exclusive=False, reverse=False)


@emits
def top_k(build: Emitter, op: ops.TopK, x: Tensor) -> list[Tensor]:
    is_fixed = isinstance(op.count, int)
    shape = with_axis(x.shape, op.axis, op.count if is_fixed else None)
    values, indices = build.call_for(
        [Type(x.dtype, shape), Type("int64", shape)],
        "tract_core_topk",
        x,
        k=op.count if is_fixed else build.scalar(op.count),
        axis=op.axis,
        largest=op.largest,
    )
    indices.shape = values.shape
    return [values, indices]


@emits
def softmax(build: Emitter, op: ops.Softmax, x: Tensor) -> Tensor:
    if not (op.log and build.is_static):
        return build.call("tract_core_log_softmax" if op.log else "softmax", x, axes=[op.axis])
    shifted = build.sub(x, build.reduce("max", x, [op.axis]))
    total = build.reduce("sum", build.unary("exp", shifted), [op.axis])
    return build.sub(shifted, build.unary("log", total))


@emits
def layer_norm(build: Emitter, op: ops.LayerNorm, x: Tensor, *affine: Tensor) -> Tensor:
    if x.dtype == "float16":
        return build.via("float32", partial(build.emit, op), x, *affine)
    axes = range(op.axis, x.rank)
    centred = build.sub(x, build.reduce("mean", x, axes))
    variance = build.reduce("mean", build.mul(centred, centred), axes)
    y = build.mul(centred, build.map("rsqrt", build.add(variance, op.epsilon)))
    for apply, operand in zip((build.mul, build.add), affine, strict=False):
        y = apply(y, operand)
    return y
