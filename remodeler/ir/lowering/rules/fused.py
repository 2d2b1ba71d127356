"""The fused ops that onnxruntime's optimisers leave in a model, taken apart again."""

from __future__ import annotations

import numpy as np

from remodeler.ir import ops
from remodeler.ir.builder import constant
from remodeler.ir.graph import Tensor
from remodeler.ir.lowering.errors import Unsupported
from remodeler.ir.lowering.registry import lowers
from remodeler.ir.lowering.rules.activations import DIRECT
from remodeler.ir.lowering.rules.convolution import convolve
from remodeler.ir.lowering.rules.matrices import gemm, matmul
from remodeler.ir.lowering.rules.normalization import rms_norm
from remodeler.ir.lowering.source import SourceNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT

_EPSILON = 1e-12


def _plus(node: SourceNode, x: Tensor, index: int) -> Tensor:
    return node.build.add(x, node[index]) if node.has(index) else x


@lowers("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def _gelu(node: SourceNode) -> Tensor:
    op = ops.Activation("gelu_tanh" if node.op_type == "FastGelu" else "gelu")
    return node.build.emit(op, _plus(node, node[0], 1))


@lowers("QuickGelu", domain=MICROSOFT)
def _quick_gelu(node: SourceNode) -> Tensor:
    build = node.build
    scaled = build.mul(node[0], node.attribute("alpha", 1.702))
    return build.mul(node[0], build.emit(ops.Activation("sigmoid"), scaled))


def _activated(node: SourceNode, x: Tensor, parameters: list[float]) -> Tensor:
    name = node.choice("activation", "", "Relu", "Clip", *DIRECT)
    function = DIRECT[name][0] if name in DIRECT else name.lower()
    return node.build.emit(ops.Activation(function, *parameters), x) if name else x


@lowers("FusedConv", domain=MICROSOFT)
def _conv(node: SourceNode) -> Tensor:
    node.attribute("kernel_shape", None)  # the weights have it too
    y = convolve(node, node[0], node[1], *([node[2]] if node.has(2) else []))
    return _activated(node, _plus(node, y, 3), node.attribute("activation_params", []))


@lowers("FusedGemm", domain=MICROSOFT)
def _gemm(node: SourceNode) -> Tensor:
    _, *defaults = DIRECT.get(node.attribute("activation", ""), ("", 0.0, 0.0))
    names = ("activation_alpha", "activation_beta")
    return _activated(node, gemm(node), list(map(node.attribute, names, defaults)))


@lowers("FusedMatMul", domain=MICROSOFT)
def _matmul(node: SourceNode) -> Tensor:
    build, operands = node.build, []
    for x, side in zip(node.tensors(), "AB", strict=True):
        if node.attribute(f"transBatch{side}", 0):
            x = build.move_axis(x, 0, x.rank - 2)
        if node.attribute(f"trans{side}", 0) and x.rank > 1:
            x = build.move_axis(x, x.rank - 1, x.rank - 2)
        operands.append(x)
    return build.mul(matmul(build, *operands), node.attribute("alpha", 1.0))


@lowers("MatMulNBits", domain=MICROSOFT, limits="weights that are fed, or `g_idx`")
def _matmul_in_blocks(node: SourceNode) -> Tensor:
    build, dtype = node.build, node[0].dtype
    bits, block = node.choice("bits", 4, 2, 8), node.attribute("block_size")
    columns, depth = node.attribute("N"), node.attribute("K")
    node.choice("weight_prepacked", 0)
    node.attribute("accuracy_level", 0)  # it allows a loss, and does not ask for one
    blocks = -(-depth // block)

    def unpacked(packed: Tensor, count: int) -> Tensor:
        if packed.data is None:
            raise Unsupported(f"`{packed.name}` must be a constant")
        fields = packed.data.reshape(columns, -1, 1) >> np.arange(0, 8, bits, dtype="uint8")
        steps = fields.reshape(columns, -1)[:, :count] & (2**bits - 1)
        return build.cast(constant(steps, packed.name), dtype)

    def by_block(x: Tensor, size: int = 1) -> Tensor:
        return build.reshape(x, (columns, blocks, size))

    zero: Tensor | int = 2 ** (bits - 1)
    if node.has(3):
        zero = by_block(unpacked(node[3], blocks) if node[3].dtype == "uint8" else node[3])
    steps = build.sub(by_block(unpacked(node[1], blocks * block), block), zero)
    weights = build.reshape(build.mul(steps, by_block(node[2])), (columns, blocks * block))
    y = matmul(build, node[0], build.transpose(build.slice(weights, 1, 0, depth), (1, 0)))
    return _plus(node, y, 5)


def _layer_norm(node: SourceNode, x: Tensor, scale: int) -> Tensor:
    op = ops.LayerNorm(x.rank - 1, node.attribute("epsilon", _EPSILON))
    return node.build.emit(op, x, *(node[i] for i in (scale, scale + 1) if node.has(i)))


@lowers(
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
    domain=MICROSOFT,
    limits="statistics that are read",
)
def _skip_layer_norm(node: SourceNode) -> list[Tensor]:
    if node.gives(1) or node.gives(2):
        raise Unsupported("its statistics are read")
    x = node.build.add(node[0], node[1])
    if "Simplified" in node.op_type:
        x, epsilon = _plus(node, x, 3), node.attribute("epsilon", _EPSILON)
        y = rms_norm(node.build, x, node[2], x.rank - 1, epsilon)
    else:
        x = _plus(node, x, 4)
        y = _layer_norm(node, x, 2)
    return [y, x, x, x]


@lowers("EmbedLayerNormalization", domain=MICROSOFT)
def _embed_layer_norm(node: SourceNode) -> list[Tensor]:
    build, (batch, length) = node.build, node[0].shape
    node.attribute("mask_index_type", 0)  # it only says whether the lengths are read

    def rows(table: int, ids: Tensor) -> Tensor:
        return build.emit(ops.Gather(0), node[table], build.cast(ids, "int64"))

    x = build.add(rows(2, node[0]), rows(3, node[8] if node.has(8) else build.iota(length)))
    if node.has(1):
        x = build.add(x, rows(4, node[1]))
    lengths = build.expand(build.scalar(0), (batch,))
    if node.has(7):
        is_kept = build.cast(build.binary("equal", node[7], 1), "int64")
        lengths = build.squeeze(build.reduce("sum", is_kept, [1]), 1)
    return [_layer_norm(node, x, 5), build.cast(lengths, "int32"), x]
