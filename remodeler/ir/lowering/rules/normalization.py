"""Normalisations. Those that take their statistics from the input share one op."""

from __future__ import annotations

from remodeler.ir import ops
from remodeler.ir.builder import Builder
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.source import SourceNode
from remodeler.ir.ops.base import volume


def _per_channel(node: SourceNode, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    build = node.build
    scale, bias = (build.along(build.cast(v, x.dtype), 1, x.rank) for v in (scale, bias))
    return build.add(build.mul(x, scale), bias)


@lowers("BatchNormalization", since=7, limits="training mode before opset 14")
def _batch_norm(node: SourceNode) -> Tensor | list[Tensor]:
    if node.attribute("training_mode", 0):
        return _by_the_batch(node)
    if any(node.step.outputs[1:]):
        raise Unsupported("it is in training mode")
    node.choice("spatial", 1)
    return _by_statistics(node, node[3], node[4])


def _by_the_batch(node: SourceNode) -> list[Tensor]:
    """Training mode, which is also how weight standardisation is exported."""
    build, x = node.build, node.build.widened(node[0])
    axes, momentum = [0, *range(2, x.rank)], node.attribute("momentum", 0.9)
    mean = build.reduce("mean", x, axes)
    centred = build.sub(x, mean)
    variance = build.reduce("mean", build.mul(centred, centred), axes)
    found = [build.squeeze(statistic, *axes) for statistic in (mean, variance)]
    running = [
        build.add(build.mul(old, momentum), build.mul(build.cast(new, old.dtype), 1 - momentum))
        for old, new in zip(node.tensors(3), found, strict=True)
    ]
    return [_by_statistics(node, *found), *running]


def _by_statistics(node: SourceNode, mean: Tensor, variance: Tensor) -> Tensor:
    build = node.build
    vectors = (node[1], node[2], mean, variance)
    scale, bias, mean, variance = (build.cast(v, "float64") for v in vectors)
    deviation = build.unary("sqrt", build.add(variance, node.attribute("epsilon", 1e-5)))
    factor = build.div(scale, deviation)
    return _per_channel(node, node[0], factor, build.sub(bias, build.mul(mean, factor)))


@lowers("LayerNormalization")
def _layer_norm(node: SourceNode) -> list[Tensor]:
    build, x, affine = node.build, node[0], node.tensors(1)
    op = ops.LayerNorm(node.axis(node.attribute("axis", -1)), node.attribute("epsilon", 1e-5))
    if all(tensor.shape == x.shape[op.axis :] for tensor in affine):
        y = build.emit(op, x, *affine)
    else:
        y = build.mul(build.emit(op, x), node[1])
        y = build.add(y, node[2]) if node.has(2) else y
    if not (node.gives(1) or node.gives(2)):
        return [y]
    node.choice("stash_type", 1)
    wide, axes = build.cast(x, "float32"), range(op.axis, x.rank)
    mean = build.reduce("mean", wide, axes)
    deviation = _root_mean_square(build, build.sub(wide, mean), op.axis, op.epsilon)
    return [y, mean, build.div(1, deviation)]


def _root_mean_square(build: Builder, x: Tensor, axis: int, epsilon: float) -> Tensor:
    mean = build.reduce("mean", build.mul(x, x), range(axis, x.rank))
    return build.unary("sqrt", build.add(mean, epsilon))


def rms_norm(build: Builder, x: Tensor, scale: Tensor, axis: int, epsilon: float) -> Tensor:
    wide = build.widened(x)
    y = build.cast(build.div(wide, _root_mean_square(build, wide, axis, epsilon)), x.dtype)
    return build.mul(build.cast(y, scale.dtype), scale)


@lowers("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_norm(node: SourceNode) -> Tensor:
    axis = node.axis(node.attribute("axis", -1))
    return rms_norm(node.build, node[0], node[1], axis, node.attribute("epsilon", 1e-5))


@lowers("InstanceNormalization")
def _instance_norm(node: SourceNode) -> Tensor:
    y = node.build.emit(ops.LayerNorm(2, node.attribute("epsilon", 1e-5)), node[0])
    return _per_channel(node, y, node[1], node[2])


@lowers("GroupNormalization")
def _group_norm(node: SourceNode) -> Tensor:
    build, x, groups = node.build, node[0], node.attribute("num_groups")
    grouped = build.reshape(x, (x.shape[0], groups, x.shape[1] // groups * volume(x.shape[2:])))
    y = build.emit(ops.LayerNorm(2, node.attribute("epsilon", 1e-5)), grouped)
    if node.opset < 21:  # its scale and bias are for each group
        return build.reshape(_per_channel(node, y, node[1], node[2]), x.shape)
    return _per_channel(node, build.reshape(y, x.shape), node[1], node[2])


@lowers("MeanVarianceNormalization")
def _mean_variance_norm(node: SourceNode) -> Tensor:
    build, axes = node.build, [node.axis(axis) for axis in node.attribute("axes", (0, 2, 3))]
    x = build.widened(node[0])
    centred = build.sub(x, build.reduce("mean", x, axes))
    deviation = build.unary("sqrt", build.reduce("mean", build.mul(centred, centred), axes))
    y = build.div(centred, build.add(deviation, node.attribute("epsilon", 1e-9)))
    return build.cast(y, node[0].dtype)


@lowers("LpNormalization")
def _lp_norm(node: SourceNode) -> Tensor:
    build, x = node.build, node.build.widened(node[0])
    axes = [node.axis(node.attribute("axis", -1))]
    if node.choice("p", 2, 1) == 1:
        norm = build.reduce("sum", build.unary("abs", x), axes)
    else:
        norm = build.unary("sqrt", build.reduce("sum", build.mul(x, x), axes))
    y = build.select(build.binary("equal", norm, 0), 0, build.div(x, norm))
    return build.cast(y, node[0].dtype)


@lowers("LRN")
def _local_response_norm(node: SourceNode) -> Tensor:
    build, x, size = node.build, node.build.widened(node[0]), node.attribute("size")
    squares = build.reshape(build.mul(x, x), (x.shape[0], 1, x.shape[1], volume(x.shape[2:])))
    squares = build.pad(squares, (0, 0, (size - 1) // 2, 0), (0, 0, size // 2, 0))
    pool = ops.Pool(
        function="mean",
        window=(size, 1),
        strides=(1, 1),
        dilations=(1, 1),
        before=(0, 0),
        after=(0, 0),
    )
    mean = build.reshape(build.emit(pool, squares), x.shape)
    base = build.add(build.mul(mean, node.attribute("alpha", 1e-4)), node.attribute("bias", 1.0))
    y = build.div(x, build.binary("pow", base, node.attribute("beta", 0.75)))
    return build.cast(y, node[0].dtype)
