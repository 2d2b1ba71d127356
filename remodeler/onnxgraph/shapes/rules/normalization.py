"""Normalizations, with the statistics that some also return."""

from __future__ import annotations

from remodeler.onnxgraph.file.dtypes import FLOAT, INT32
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.rules.unary import like_input
from remodeler.onnxgraph.shapes.values import Tensor

shape_rule("GroupNormalization", "InstanceNormalization", "LpNormalization", "LRN")(like_input)
shape_rule("MeanVarianceNormalization")(like_input)
shape_rule("GroupNorm", domain=MICROSOFT)(like_input)


@shape_rule("BatchNormalization")
def _batch_normalization(node: ShapeNode) -> list[Tensor]:
    mean = node.tensor(3)
    return [like_input(node), *(Tensor(mean.dtype, mean.shape) for _ in node.step.outputs[1:])]


@shape_rule("LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization")
def _layer_normalization(node: ShapeNode) -> list[Tensor]:
    shape = node.tensor(0).shape
    dtype = node.dtype(0 if node.step.op_type == "LayerNormalization" else 1)
    outputs = [Tensor(dtype, shape)]
    if shape is not None and len(node.step.outputs) > 1:
        axis = node.axis(node.attribute("axis", -1), len(shape))
        reduced = shape[:axis] + (1,) * (len(shape) - axis)
        outputs += [Tensor(node.attribute("stash_type", FLOAT), reduced) for _ in range(2)]
    return outputs


@shape_rule("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def _skip_layer_normalization(node: ShapeNode) -> list[Tensor]:
    reduced = (*node.shape(0)[:-1], 1)
    return [like_input(node), Tensor(FLOAT, reduced), Tensor(FLOAT, reduced), like_input(node)]


@shape_rule("EmbedLayerNormalization", domain=MICROSOFT)
def _embed_layer_normalization(node: ShapeNode) -> list[Tensor]:
    batch, length = node.shape(0, 2)
    shape, dtype = (batch, length, node.shape(2, 2)[1]), node.dtype(2)
    return [Tensor(dtype, shape), Tensor(INT32, (batch,)), Tensor(dtype, shape)]
