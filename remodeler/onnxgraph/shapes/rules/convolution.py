"""Ops that slide a window: convolutions, their transposes, and pooling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from remodeler.dims import Dim
from remodeler.onnxgraph.file.dtypes import INT64
from remodeler.onnxgraph.shapes.errors import Conflict
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.values import Shape, Tensor, product


class _Axis(NamedTuple):
    size: Dim
    window: Dim  # the kernel's reach, with its dilation
    stride: int
    before: int
    after: int
    same: bool  # whether the padding is automatic
    dilated: bool


def _axes(node: ShapeNode, space: Sequence[Dim], kernel: Sequence[Dim]) -> Iterator[_Axis]:
    rank = len(space)
    auto_pad = node.attribute("auto_pad", "NOTSET")
    strides = node.attribute("strides", None) or [1] * rank
    dilations = node.attribute("dilations", None) or [1] * rank
    pads = (auto_pad != "VALID" and node.attribute("pads", None)) or [0] * (2 * rank)
    if not len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank:
        raise Conflict(f"the kernel, strides, dilations and pads do not fit {rank} spatial axes")
    for i, size in enumerate(space):
        window = (kernel[i] - 1) * dilations[i] + 1
        same = auto_pad.startswith("SAME")
        yield _Axis(size, window, strides[i], pads[i], pads[rank + i], same, dilations[i] > 1)


def convolved(node: ShapeNode, weights: int, channels_last: bool = False) -> Shape:
    """The output shape of a convolution of the first input with the input `weights`."""
    filters, depth, *kernel = node.shape(weights)
    batch, channels, *space = channels_first(node.shape(0, len(kernel) + 2), channels_last)
    expected = depth * node.attribute("group", 1)
    node.facts.require_equal(channels, expected, "the channels of the input and of the weights")
    sizes = []
    for axis in _axes(node, space, kernel):
        padding = axis.window - 1 if axis.same else axis.before + axis.after
        node.facts.require_at_least(axis.size, axis.window - padding, "a spatial axis")
        sizes.append((axis.size + padding - axis.window) // axis.stride + 1)
    return (batch, *sizes, filters) if channels_last else (batch, filters, *sizes)


def channels_first(shape: Shape, channels_last: bool) -> Shape:
    return (shape[0], shape[-1], *shape[1:-1]) if channels_last else shape


@shape_rule("Conv", "DeformConv")
@shape_rule("FusedConv", domain=MICROSOFT)
def _conv(node: ShapeNode) -> Tensor:
    return node.output(convolved(node, 1))


@shape_rule("ConvTranspose")
def _conv_transpose(node: ShapeNode) -> Tensor:
    depth, filters, *kernel = node.shape(1)
    batch, channels, *space = node.shape(0, len(kernel) + 2)
    node.facts.require_equal(channels, depth, "the channels of the input and of the weights")
    sizes = node.attribute("output_shape", [])[-len(space) :]
    if not sizes:
        extras = node.attribute("output_padding", None) or [0] * len(space)
        for axis, extra in zip(_axes(node, space, kernel), extras, strict=True):
            full = (axis.size - 1) * axis.stride + axis.window + extra
            # Automatic padding only ever crops, so a short kernel falls short of size * stride.
            cropped = node.facts.min(full, axis.size * axis.stride)
            sizes.append(cropped if axis.same else full - axis.before - axis.after)
            node.facts.require_at_least(sizes[-1], 1, "a spatial axis of the output")
    return node.output((batch, filters * node.attribute("group", 1), *sizes))


def pooled(node: ShapeNode, channels_last: bool = False) -> Shape:
    kernel = node.attribute("kernel_shape")
    batch, channels, *space = channels_first(node.shape(0, len(kernel) + 2), channels_last)
    sizes = [_pooled_size(node, axis) for axis in _axes(node, space, kernel)]
    return (batch, *sizes, channels) if channels_last else (batch, channels, *sizes)


def _pooled_size(node: ShapeNode, axis: _Axis) -> Dim:
    facts, stride = node.facts, axis.stride
    if axis.same:
        if axis.dilated:
            return node.fresh("runtimes disagree on automatic padding with dilations")
        return (axis.size + stride - 1) // stride
    if not facts.at_least(axis.size, 1):  # only a batch of none may have an empty axis
        facts.assume_at_least(axis.size, 1)
        facts.narrow(axis.size - 1)
    slack = axis.size + axis.before + axis.after - axis.window
    rounded_up = (slack + stride - 1) // stride + 1
    if node.attribute("ceil_mode", 0):
        # A last window that would start in the padding is dropped, but never more than one.
        starts = (axis.size + axis.before - 1) // stride + 1
        size = facts.max(facts.min(rounded_up, starts), rounded_up - 1)
    else:
        # Runtimes truncate here, so an input just short of the window still gives one output.
        size = facts.max(slack // stride + 1, facts.min(rounded_up, 1))
    facts.require_at_least(size, 0, "a spatial axis of the output")
    return size


@shape_rule("MaxPool", "AveragePool", "LpPool")
def _pool(node: ShapeNode) -> list[Tensor]:
    shape = pooled(node)
    return [node.output(shape), Tensor(INT64, shape)]


@shape_rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
@shape_rule("QLinearGlobalAveragePool", domain=MICROSOFT)
def _global_pool(node: ShapeNode) -> Tensor:
    shape = node.shape(0)
    ones = (1,) * (len(shape) - 2)
    if node.attribute("channels_last", 0):
        return node.output((shape[0], *ones, shape[-1]))
    return node.output(shape[:2] + ones)


@shape_rule("MaxUnpool")
def _max_unpool(node: ShapeNode) -> Tensor:
    if node.has(2):
        return node.output([node.size(element) for element in node.elements(2)])
    batch, channels, *space = node.shape(0)
    axes = _axes(node, space, node.attribute("kernel_shape"))
    sizes = [(a.size - 1) * a.stride + a.window - a.before - a.after for a in axes]
    return node.output((batch, channels, *sizes))


@shape_rule("Col2Im")
def _col_to_image(node: ShapeNode) -> Tensor:
    batch, rows, _ = node.shape(0, 3)
    block = product([node.size(element) for element in node.elements(2)])
    channels = node.facts.require_multiple(rows, block, "axis 1")
    return node.output((batch, channels, *(node.size(element) for element in node.elements(1))))
