"""Convolutions and pooling. Automatic padding and `ceil_mode` become explicit pads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from remodeler.dims import Dim, maximum, minimum, never_below
from remodeler.ir import ops
from remodeler.ir.graph import Shape, Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _auto_pad(node: SourceNode) -> str:
    return node.choice("auto_pad", *_AUTO_PADS, "") or "NOTSET"


def _declared(node: SourceNode) -> ops.Windowed:
    rank = node[0].rank - 2
    pads = (_auto_pad(node) == "NOTSET" and node.attribute("pads", None)) or [0] * (2 * rank)
    if min(pads) < 0:
        raise Unsupported("a pad is negative")
    return ops.Windowed(
        strides=tuple(node.attribute("strides", None) or [1] * rank),
        dilations=tuple(node.attribute("dilations", None) or [1] * rank),
        before=tuple(pads[:rank]),
        after=tuple(pads[rank:]),
    )


def _halved(node: SourceNode, window: ops.Windowed, totals: Sequence[Dim]) -> ops.Windowed:
    lesser = tuple(node.build.simplify(total // 2) for total in totals)
    greater = tuple(node.build.simplify(total - total // 2) for total in totals)
    if _auto_pad(node) == "SAME_UPPER":
        return replace(window, before=lesser, after=greater)
    return replace(window, before=greater, after=lesser)


def _window(node: SourceNode, kernel: Sequence[Dim]) -> ops.Windowed:
    window = _declared(node)
    if not _auto_pad(node).startswith("SAME"):
        return window
    axes = zip(node[0].shape[2:], window.spans(kernel), window.strides, strict=True)
    totals = [maximum(span - 1 - (size - 1) % stride, 0) for size, span, stride in axes]
    return _halved(node, window, totals)


def convolve(node: SourceNode, x: Tensor, weights: Tensor, *bias: Tensor) -> Tensor:
    op = ops.Conv(**vars(_window(node, weights.shape[2:])), groups=node.attribute("group", 1))
    return node.build.emit(op, x, weights, *bias)


@lowers("Conv")
def _conv(node: SourceNode) -> Tensor:
    return convolve(node, *node.tensors())


@lowers("ConvTranspose")
def _conv_transpose(node: SourceNode) -> Tensor:
    window, space = _declared(node), node[0].shape[2:]
    extras = node.attribute("output_padding", None) or [0] * len(space)
    axes = list(zip(space, window.strides, window.spans(node[1].shape[2:]), extras, strict=True))
    full = [(size - 1) * stride + span + extra for size, stride, span, extra in axes]
    wanted = node.attribute("output_shape", [])[-len(space) :]
    if not wanted and _auto_pad(node).startswith("SAME"):
        wanted = [
            minimum(n, size * stride) for n, (size, stride, *_) in zip(full, axes, strict=True)
        ]
    if wanted:
        cuts = [n - size for n, size in zip(full, wanted, strict=True)]
        window = _halved(node, window, [maximum(cut, 0) for cut in cuts])
        extras = [extra + maximum(-cut, 0) for extra, cut in zip(extras, cuts, strict=True)]
    after = tuple(pad - extra for pad, extra in zip(window.after, extras, strict=True))
    op = ops.ConvTranspose(**vars(replace(window, after=after)), groups=node.attribute("group", 1))
    return node.build.emit(op, *node.tensors())


def _pool(node: SourceNode, x: Tensor, is_max: bool = False, counts_pads: bool = False) -> Tensor:
    build, kernel = node.build, tuple(node.attribute("kernel_shape"))
    window, space = _window(node, kernel), x.shape[2:]
    after = _reach(node, window, kernel)
    if counts_pads:  # but never what `ceil_mode` adds past them
        if max(window.dilations) > 1 and not all(map(never_below, window.after, after)):
            raise Unsupported("runtimes disagree on a dilated window that passes the padding")
        counted = tuple(map(minimum, window.after, after))
        x = build.pad(x, (0, 0, *window.before), (0, 0, *counted))
        window = replace(window, before=(0,) * len(space))
        after = tuple(a - b for a, b in zip(after, counted, strict=True))
    op = ops.Pool(
        **vars(replace(window, after=after)), function="max" if is_max else "mean", window=kernel
    )
    return build.emit(op, x)


def _reach(node: SourceNode, window: ops.Windowed, kernel: Sequence[int]) -> Shape:
    """The pads after each axis that give as many windows as the source has."""
    simplify, space, inferred = node.build.simplify, node[0].shape[2:], node.inferred()
    if _auto_pad(node).startswith("SAME"):
        if max(window.dilations) > 1:
            raise Unsupported("runtimes disagree on automatic padding with dilations")
        return window.after
    after = list(window.after)
    for axis, fitting in enumerate(window.positions(space, kernel)):
        count = inferred[axis + 2] if inferred else None
        if count is None:
            raise Unsupported("the size of its output is not known")
        if count != simplify(fitting):
            end = (count - 1) * window.strides[axis] + window.spans(kernel)[axis]
            after[axis] = simplify(maximum(end - space[axis] - window.before[axis], 0))
    return tuple(after)


@lowers("MaxPool", limits="the output of indices, and `auto_pad` with dilations")
def _max_pool(node: SourceNode) -> Tensor:
    return _pool(node, node[0], is_max=True)


@lowers(
    "AveragePool", limits="dilations with `auto_pad`, or with counted pads that a window passes"
)
def _average_pool(node: SourceNode) -> Tensor:
    return _pool(node, node[0], counts_pads=bool(node.attribute("count_include_pad", 0)))


@lowers("LpPool", since=2, limits="`ceil_mode`")
def _lp_pool(node: SourceNode) -> Tensor:
    node.choice("ceil_mode", 0)
    build, power = node.build, node.attribute("p", 2)
    terms = build.binary("pow", build.unary("abs", node[0]), power)
    total = _pool(node, terms, counts_pads=True)
    for size in node.attribute("kernel_shape"):
        total = build.mul(total, size)
    return build.binary("pow", total, 1 / power)


@lowers("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: SourceNode) -> Tensor:
    is_max = node.op_type == "GlobalMaxPool"
    return node.build.reduce("max" if is_max else "mean", node[0], range(2, node[0].rank))
