"""Arithmetic, logic and casts."""

from __future__ import annotations

from functools import partial

import numpy as np

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import emits
from remodeler.backends.nnef.statements import tract_type
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor
from remodeler.ir.ops import Type
from remodeler.ir.ops.base import broadcast

_COMPARISONS = {"equal": "eq", "less": "lt", "less_equal": "le"}
_SHIFTS = {"shift_left": "tract_shl", "shift_right": "tract_shr"}


@emits("abs", "sign", "floor", "ceil", "sqrt", "exp", "log", "sin", "cos", "tan")
@emits("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")
def _standard_unary(build: Emitter, op: ops.Unary, x: Tensor) -> Tensor:
    return build.map(op.function, x)


@emits
def neg(build: Emitter, op: ops.Unary, x: Tensor) -> Tensor:
    return build.sub(0, x) if x.dtype.startswith("uint") else build.map("neg", x)


@emits
def not_(build: Emitter, op: ops.Unary, x: Tensor) -> Tensor:
    return build.map("not" if x.dtype == "bool" else "tract_core_bitnot", x)


@emits
def erf(build: Emitter, op: ops.Unary, x: Tensor) -> Tensor:
    return build.via("float32", partial(build.map, "tract_core_erf"), x)


@emits
def round_(build: Emitter, op: ops.Unary, x: Tensor) -> Tensor:
    if x.dtype != "float64":
        return build.map("tract_core_round_even", x)
    nearest = build.map("round", x)  # takes a tie away from zero
    is_tie = build.binary("equal", build.unary("abs", build.sub(nearest, x)), 0.5)
    return build.select(is_tie, build.mul(build.map("round", build.mul(x, 0.5)), 2), nearest)


@emits("add", "sub", "mul", "min", "max")
def _standard_binary(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == "bool":
        return build.via("uint8", partial(build.map, op.function), a, b)
    if op.function == "mul" and a is b and not is_float(a.dtype):  # tract squares only floats
        return build.sub(build.map("mul", a, build.add(a, 1)), a)
    if op.function == "mul":
        for x, other in ((a, b), (b, a)):
            # tract would make the zeros without reading `x`, whose size it cannot know then.
            is_sized_by_data = any(map(build.sizes.is_opaque, x.shape))
            if is_sized_by_data and other.data is not None and not other.data.any():
                return build.add(build.sub(x, x), other)
    return build.map(op.function, a, b)


@emits
def div(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    if build.is_rounded_later:
        return exact_quotient(build, a, b)
    if a.dtype == "float16":  # in which the reciprocal of a small divisor is infinite
        return build.via("float32", partial(build.map, "div"), a, b)
    return build.map("div", a, b)


def exact_quotient(build: Emitter, a: Tensor, b: Tensor) -> Tensor:
    """tract multiplies by the reciprocal, so that 41 / 41 falls short of 1 and rounds down to 0."""
    divide = partial(build.map, "div")
    is_power_of_two = b.data is not None and np.all(np.abs(np.frexp(b.data)[0]) == 0.5)
    if not is_float(a.dtype) or is_power_of_two:
        return divide(a, b)
    if a.dtype != "float64":
        return build.via("float64", divide, a, b)
    rough = divide(a, b)
    error = divide(build.sub(a, build.mul(rough, b)), b)
    return build.select(
        build.binary("less", build.unary("abs", error), 1), build.add(rough, error), rough
    )


@emits
def pow_(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    # tract rewrites a uniform power, and then forgets its shape, or that `a` is whole.
    power = (
        b.data.flat[0].item() if b.data is not None and np.all(b.data == b.data.flat[0]) else None
    )
    if power is not None and b.rank:
        result = build.binary("pow", a, literal(power, b.dtype))
        return build.expand(result, broadcast([a.shape, b.shape]))
    if is_float(a.dtype):
        return build.map("pow", a, b)
    if power == 2:
        return build.mul(a, a)
    base, exponent = build.cast(a, "int64"), build.cast(b, "int64")
    raised = build.map("pow", base, build.unary("abs", exponent))
    is_whole = build.binary(
        "or", build.binary("less", -1, exponent), build.binary("equal", build.unary("abs", base), 1)
    )
    return build.cast(build.select(is_whole, raised, 0), a.dtype)


@emits
def fmod(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    if not is_float(a.dtype):
        return build.sub(a, build.mul(build.div(a, b), b))
    top, bottom = (build.unary("abs", build.cast(x, "float64")) for x in (a, b))
    rest = build.sub(top, build.mul(build.unary("floor", build.map("div", top, bottom)), bottom))
    # The quotient may be out by one either way.
    rest = build.select(build.binary("less", rest, 0), build.add(rest, bottom), rest)
    rest = build.select(build.binary("less", rest, bottom), rest, build.sub(rest, bottom))
    rest = build.select(build.binary("less", top, bottom), top, rest)
    return build.mul(build.cast(rest, a.dtype), build.unary("sign", a))


@emits
def mod(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    rest = build.binary("fmod", a, b)
    signs = build.mul(build.unary("sign", rest), build.unary("sign", b))
    return build.select(build.binary("less", signs, 0), build.add(rest, b), rest)


@emits(*_COMPARISONS)
def _comparison(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == "bool":
        a, b = build.cast(a, "float32"), build.cast(b, "float32")
    elif a.dtype == "int64" and all(build.stem_from("tract_core_range", [x]) for x in (a, b)):
        # tract would cut the axis of one index at the other, as though that were a single number.
        a, b = build.sub(a, b), literal(0, "int64")
    return build.map(_COMPARISONS[op.function], a, b, dtype="bool")


@emits("and", "or", "xor")
def _logic(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype != "bool":
        return build.map(f"tract_core_bit{op.function}", a, b)
    return build.map("tract_core_xor" if op.function == "xor" else op.function, a, b)


@emits(*_SHIFTS)
def _shift(build: Emitter, op: ops.Binary, a: Tensor, b: Tensor) -> Tensor:
    """tract takes the amount modulo the width, where we shift every bit out."""
    last = np.iinfo(a.dtype).bits - 1
    fits = build.binary(
        "and", build.binary("less_equal", 0, b), build.binary("less_equal", b, last)
    )
    shifted = build.map(_SHIFTS[op.function], a, build.select(fits, b, last))
    keeps_sign = op.function == "shift_right" and a.dtype.startswith("int")
    return shifted if keeps_sign else build.select(fits, shifted, 0)


@emits
def select(build: Emitter, op: ops.Select, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return build.map("select", condition, a, b)


@emits
def cast(build: Emitter, op: ops.Cast, x: Tensor) -> Tensor:
    if (x.dtype, op.dtype) == ("float32", "bool"):
        return build.map("ne", x, literal(0, x.dtype), dtype="bool")
    if (x.dtype, op.dtype) == ("bool", "float32") and build.is_static:
        return build.select(x, literal(1, op.dtype), 0)
    return build.call("tract_core_cast", x, like=Type(op.dtype, x.shape), to=tract_type(op.dtype))
