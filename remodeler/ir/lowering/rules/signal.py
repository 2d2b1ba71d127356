"""Fourier transforms and their windows."""

from __future__ import annotations

from math import tau

from remodeler.dims import maximum, minimum
from remodeler.ir import ops
from remodeler.ir.builder import literal
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.lowering.weights import dtype_of
from remodeler.ir.ops.base import volume

# The weight of each cosine, by its number of periods.
_WINDOWS = {
    "HannWindow": (0.5, -0.5),
    "HammingWindow": (25 / 46, -21 / 46),
    "BlackmanWindow": (0.42, -0.5, 0.08),
}


@lowers("STFT")
def _stft(node: SourceNode) -> Tensor:
    signal = node[0] if node[0].rank == 3 else node.build.unsqueeze(node[0], 2)
    window = [node[2]] if node.has(2) else []
    length = window[0].shape[0] if window else node.dims(3)[0]
    op = ops.Stft(length, node.dims(1)[0], bool(node.attribute("onesided", 1)))
    return node.build.emit(op, signal, *window)


@lowers("DFT", limits="an axis that is not a constant")
def _dft(node: SourceNode) -> Tensor:
    """A short-time transform with one frame. The inverse is the conjugate of the conjugate's."""
    build, rank = node.build, node[0].rank
    usual = node.attribute("axis", 1 if node.opset < 20 else -2)
    axis = node.axis(node.numbers(2)[0] if node.has(2) else usual)
    inverse, onesided = node.attribute("inverse", 0), bool(node.attribute("onesided", 0))
    x = build.move_axis(node[0], axis, rank - 2)
    *batch, size, parts = x.shape
    is_half = inverse and onesided
    length = node.dims(1)[0] if node.has(1) else 2 * (size - 1) if is_half else size
    taken = length // 2 + 1 if is_half else length
    x = build.slice(build.reshape(x, (volume(batch), size, parts)), 1, 0, minimum(size, taken))
    x = build.pad(x, (0, 0, 0), (0, maximum(taken - size, 0), 0))
    conjugate = literal([1, -1], x.dtype)
    if is_half:
        if parts != 2:
            raise Unsupported("half of a spectrum must be complex")
        x = build.concat(
            [build.mul(x, conjugate), build.slice(x, 1, length - taken, length - taken, -1)], 1
        )
    elif inverse and parts == 2:
        x = build.mul(x, conjugate)
    y = build.emit(ops.Stft(length, 1, onesided and not inverse), x)
    if inverse:
        y = build.slice(y, 3, 0, 1) if is_half else build.mul(y, conjugate)
        y = build.div(y, build.scalar(length, y.dtype))
    return build.move_axis(build.reshape(y, (*batch, *y.shape[2:])), rank - 2, axis)


@lowers(*_WINDOWS)
def _window(node: SourceNode) -> Tensor:
    build, (size,) = node.build, node.dims(0)
    period = build.scalar(size if node.attribute("periodic", 1) else size - 1, "float64")
    turns = build.div(build.cast(build.iota(size), "float64"), period)
    total, weights = literal(0, "float64"), _WINDOWS[node.op_type]
    if node.op_type == "HammingWindow" and node.opset >= 29:
        weights = (node.attribute("alpha", 0.54), -node.attribute("beta", 0.46))
    for periods, weight in enumerate(weights):
        wave = build.unary("cos", build.mul(turns, tau * periods))
        total = build.add(total, build.mul(wave, weight))
    return build.cast(total, dtype_of(node.attribute("output_datatype", 1)))
