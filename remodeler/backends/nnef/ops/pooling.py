"""Pooling."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import inf

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.ops.convolution import window_type
from remodeler.backends.nnef.registry import emits
from remodeler.dims import bounds
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.dtypes import is_float
from remodeler.ir.graph import Tensor


@emits
def pool(build: Emitter, op: ops.Pool, x: Tensor) -> Tensor:
    if not is_float(x.dtype):
        return build.via("float64", partial(build.emit, op), x)
    most = [bounds(pad, build.sizes.ranges)[1] for pad in op.after]
    if any(op.dims()) and all(isinstance(pad, int) for pad in op.before) and inf not in most:
        # The windows that this adds are cut off again, as the result is made to conform.
        return build.emit(replace(op, after=tuple(map(int, most))), x)
    batch, channels, *space = x.shape
    if not isinstance(channels, int):  # tract must know them, but not the batch
        y = build.emit(op, build.reshape(x, (batch * channels, 1, *space)))
        return build.reshape(y, (batch, channels, *y.shape[2:]))
    if any(op.dims()):
        return _with_dynamic_padding(build, op, x)
    return build.call(
        "max_pool" if op.function == "max" else "avg_pool",
        x,
        like=window_type(op, [x]),
        size=[1, 1, *op.window],
        border="ignore",
        padding=[(0, 0), (0, 0), *zip(op.before, op.after, strict=True)],
        stride=[1, 1, *op.strides],
        dilation=[1, 1, *op.dilations],
    )


def _with_dynamic_padding(build: Emitter, op: ops.Pool, x: Tensor) -> Tensor:
    none = (0,) * len(op.window)

    def pooled(image: Tensor, outside: float) -> Tensor:
        padded = build.pad(image, (0, 0, *op.before), (0, 0, *op.after), outside)
        return build.emit(replace(op, before=none, after=none), padded)

    if op.function == "max":
        return pooled(x, -inf)
    inside = build.expand(literal(1, x.dtype), (1, 1, *x.shape[2:]))
    return build.div(pooled(x, 0), pooled(inside, 0))
