"""Padding. NNEF's own takes only fixed amounts and a float32 value, and never wraps."""

from __future__ import annotations

import numpy as np

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import emits
from remodeler.dims import Dim, maximum
from remodeler.ir import ops
from remodeler.ir.graph import Tensor
from remodeler.ir.ops.base import with_axis


@emits
def pad(build: Emitter, op: ops.Pad, x: Tensor, *value: Tensor) -> Tensor:
    pairs = list(zip(op.before, op.after, strict=True))
    if border := _border(build, op, x, *value):
        return build.call_for(op.infer([x, *value]), "pad", x, padding=pairs, **border)[0]
    for axis, (before, after) in enumerate(pairs):
        if before == after == 0:
            continue
        if op.mode in ("reflect", "wrap"):
            size = x.shape[axis]
            head, tail = (
                build.emit(ops.Gather(axis), x, _places(build, op, size, start, count))
                for start, count in ((-before, before), (size, after))
            )
        else:
            first, last = value * 2 or (build.slice(x, axis, i, 1) for i in (0, x.shape[axis] - 1))
            head = build.expand(first, with_axis(x.shape, axis, before))
            tail = build.expand(last, with_axis(x.shape, axis, after))
        x = build.concat([head, x, tail], axis)
    return x


def _border(build: Emitter, op: ops.Pad, x: Tensor, *value: Tensor) -> dict[str, object] | None:
    """The attributes with which `pad` does it, if it can."""
    if any(op.dims()):
        return None
    if op.mode == "reflect":
        sizes = zip(x.shape, map(maximum, op.before, op.after), strict=True)
        fits = all(build.never_below(size, most + 1) for size, most in sizes if most)
        return {"border": "reflect"} if fits else None
    if op.mode == "edge":  # the standard spells it otherwise, but only this form can be streamed
        return None if build.is_static else {"border": "replicated"}
    if op.mode == "constant" and value[0].data is not None:
        number = value[0].data.item()
        if abs(number) <= np.finfo(np.float32).max.item() and np.float32(number).item() == number:
            return {"value": float(number)}
    return None


def _places(build: Emitter, op: ops.Pad, size: Dim, start: Dim, count: Dim) -> Tensor:
    """The elements that stand for `count` places from `start`, outside an axis of this size."""
    places = build.add(build.iota(count), build.scalar(start))
    if op.mode == "wrap":
        return build.binary("mod", places, build.scalar(size))
    period = build.binary("max", build.scalar(2 * size - 2), 1)
    phase = build.binary("fmod", build.unary("abs", places), period)
    return build.binary("min", phase, build.sub(period, phase))
