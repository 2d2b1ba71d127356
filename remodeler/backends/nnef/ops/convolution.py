"""Convolutions, and the attributes that every sliding window has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from remodeler.backends.nnef.emitter import Emitter
from remodeler.backends.nnef.registry import Inexpressible, emits
from remodeler.dims import Dim, maximum
from remodeler.ir import ops
from remodeler.ir.graph import Shape, Tensor
from remodeler.ir.ops import Type
from remodeler.ir.ops.base import volume, with_axis


def window_type(op: ops.Windowed, inputs: Sequence[Tensor]) -> Type:
    """tract has its own way to write the number of strides that fit a dynamic axis."""
    dtype, shape = op.infer(inputs)[0]
    space = [
        size if stride == 1 or isinstance(old, int) else None
        for size, old, stride in zip(shape[2:], inputs[0].shape[2:], op.strides, strict=True)
    ]
    return Type(dtype, (*shape[:2], *space))


def _fixed_shape(weights: Tensor) -> list[int]:
    shape = [dim for dim in weights.shape if isinstance(dim, int)]
    if len(shape) < weights.rank:
        raise Inexpressible("its weights have a dynamic shape")
    return shape


@emits
def conv(build: Emitter, op: ops.Conv, x: Tensor, weights: Tensor, *bias: Tensor) -> Tensor:
    x = build.conform(x, [None, _fixed_shape(weights)[1] * op.groups])
    if any(op.dims()):
        x = build.pad(x, (0, 0, *op.before), (0, 0, *op.after))
        op = replace(op, before=(0,) * len(op.strides), after=(0,) * len(op.strides))
    y = build.call(
        "conv",
        x,
        weights,
        *(build.unsqueeze(vector, 0) for vector in bias),
        like=window_type(op, [x, weights]),
        padding=list(zip(op.before, op.after, strict=True)),
        stride=list(op.strides),
        dilation=list(op.dilations),
        groups=op.groups,
    )
    return build.emit(op.activation, y) if op.activation else y


@emits
def conv_transpose(
    build: Emitter, op: ops.ConvTranspose, x: Tensor, weights: Tensor, *bias: Tensor
) -> Tensor:
    # tract and the standard lay the weights of `deconv` out differently, so no file suits both.
    is_stream = x.rank == 3 and op.groups == 1 and not isinstance(x.shape[2], int)
    y = (_tracts_deconv if is_stream else _interleaved_phases)(build, op, x, weights)
    due = op.infer([x, weights])[0].shape[2:]
    for axis, (cut, size) in enumerate(zip(op.before, due, strict=True), 2):
        assert size is not None
        y = _placed(build, y, axis, cut, size)
    y = build.add(y, build.along(bias[0], 1, y.rank)) if bias else y
    return build.emit(op.activation, y) if op.activation else y


def _tracts_deconv(build: Emitter, op: ops.ConvTranspose, x: Tensor, weights: Tensor) -> Tensor:
    """The one form that tract can pulse."""
    depth, filters, width = _fixed_shape(weights)
    (stride,), (gap,) = op.strides, op.dilations
    x = build.conform(x, [None, depth])
    like = Type(x.dtype, (x.shape[0], filters, (x.shape[2] - 1) * stride + (width - 1) * gap + 1))
    options = {"padding": [(0, 0)], "stride": [stride], "dilation": [gap]}
    return build.call("deconv", x, build.transpose(weights, [1, 0, 2]), like=like, **options)


def _interleaved_phases(
    build: Emitter, op: ops.ConvTranspose, x: Tensor, weights: Tensor
) -> Tensor:
    """A convolution with a filter for each phase of the stride."""
    space = len(op.strides)
    filters = _phase_filters(build, op, weights)
    reach = tuple(size - 1 for size in filters.shape[2:])
    ones = (1,) * space
    plain = ops.Conv(strides=ones, dilations=ones, before=reach, after=reach, groups=op.groups)
    y = build.emit(plain, x, filters)
    batch, channels, *steps = y.shape
    y = build.reshape(y, (batch, channels // volume(op.strides), *op.strides, *steps))
    y = build.transpose(y, [0, 1, *(2 + i + k for i in range(space) for k in (space, 0))])
    sizes = (n * s for n, s in zip(steps, op.strides, strict=True))
    return build.reshape(y, (*y.shape[:2], *sizes))


def _phase_filters(build: Emitter, op: ops.ConvTranspose, weights: Tensor) -> Tensor:
    """`[in, out/groups, *window]` to `[out * phases, in/groups, *taps]`."""
    depth, filters, *window = _fixed_shape(weights)
    w = build.reshape(weights, (op.groups, depth // op.groups, filters, *window))
    for axis, (gap, stride) in reversed(
        list(enumerate(zip(op.dilations, op.strides, strict=True), 3))
    ):
        head, size, tail = w.shape[:axis], w.shape[axis], w.shape[axis + 1 :]
        span = (size - 1) * gap + 1
        taps = (span + stride - 1) // stride
        w = _placed(build, build.unsqueeze(w, axis + 1), axis + 1, 0, gap)
        w = _placed(build, build.reshape(w, (*head, size * gap, *tail)), axis, 0, taps * stride)
        w = build.flip(build.reshape(w, (*head, taps, stride, *tail)), axis)
        # The phase joins the filters' axis, ahead of the phases of later axes.
        w = build.reshape(w, (*head[:2], filters, w.shape[2] // filters, *w.shape[3:]))
        w = build.move_axis(w, axis + 2, 3)
        w = build.reshape(w, (*head[:2], volume(w.shape[2:5]), *w.shape[5:]))
    w = build.move_axis(w, 2, 1)
    return build.reshape(w, (volume(w.shape[:2]), *w.shape[2:]))


def _placed(build: Emitter, x: Tensor, axis: int, start: Dim, size: Dim) -> Tensor:
    """`size` elements from `start`, with zeros where that is outside the axis."""
    before, after = maximum(-start, 0), maximum(start + size - x.shape[axis], 0)
    none: Shape = (0,) * x.rank
    x = build.pad(x, with_axis(none, axis, before), with_axis(none, axis, after))
    return build.slice(x, axis, start + before, size)
