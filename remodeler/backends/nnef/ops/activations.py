"""Nonlinearities, in standard operations where NNEF has them. tract fuses these patterns again."""

from __future__ import annotations

from functools import partial
from math import inf, pi, sqrt

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import emits
from remodeler.ir import ops
from remodeler.ir.graph import Tensor


@emits("relu", "tanh")
def _standard(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    return build.map(op.function, x)


@emits
def sigmoid(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    if x.dtype == "float64":
        return build.div(1, build.add(build.unary("exp", build.unary("neg", x)), 1))
    return build.map("sigmoid", x)


@emits
def leaky_relu(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    if x.dtype == "float64":
        return build.select(build.binary("less", x, 0), build.mul(x, op.alpha), x)
    return build.call("leaky_relu", x, alpha=float(op.alpha))


@emits
def clip(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    x = x if op.alpha == -inf else build.binary("max", x, op.alpha)
    return x if op.beta == inf else build.binary("min", x, op.beta)


@emits
def hard_sigmoid(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    return build.emit(ops.Activation("clip", 0, 1), build.add(build.mul(x, op.alpha), op.beta))


@emits
def hard_swish(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    if build.is_static or x.dtype == "float64":
        return build.mul(x, build.emit(ops.Activation("hard_sigmoid", 1 / 6, 0.5), x))
    return build.map("tract_core_hard_swish", x)


@emits
def silu(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    if x.dtype == "float16":
        return build.via("float32", partial(build.emit, op), x)
    # tract's sigmoid stops short of 0, which a large factor would show.
    x = build.select(build.binary("less", x, -40 if x.dtype == "float64" else -17), 0, x)
    return build.mul(x, build.emit(ops.Activation("sigmoid"), x))


@emits
def gelu(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    if x.dtype == "float16":  # the gate of a negative input cancels
        return build.via("float32", partial(build.emit, op), x)
    return build.mul(build.mul(x, 0.5), build.add(build.unary("erf", build.mul(x, sqrt(0.5))), 1))


@emits
def gelu_tanh(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    if x.dtype == "float16":
        return build.via("float32", partial(build.emit, op), x)
    # tract's tanh stops short of -1, which a large factor would show. The result is 0 by -5.
    x = build.select(build.binary("less", x, -10), -10, x)
    if not (build.is_static or x.dtype == "float64"):
        return build.call("tract_core_gelu_approx", x, fast_impl=False)
    cubic = build.add(x, build.mul(build.binary("pow", x, 3), 0.044715))
    gate = build.add(build.map("tanh", build.mul(cubic, sqrt(2 / pi))), 1)
    return build.mul(build.mul(x, 0.5), gate)


@emits
def elu(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    below = build.mul(build.sub(build.unary("exp", x), 1), op.alpha)
    return build.select(build.binary("less", x, 0), below, x)


@emits
def softplus(build: Emitter, op: ops.Activation, x: Tensor) -> Tensor:
    """NNEF's own overflows for a large input."""
    small = build.unary("exp", build.unary("neg", build.unary("abs", x)))
    return build.add(build.map("relu", x), build.unary("log", build.add(small, 1)))
