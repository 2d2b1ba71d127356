"""The ops of `ai.onnx.ml` that take a table of features, and for which ONNX infers no shape."""

from __future__ import annotations

from collections.abc import Sequence

from remodeler.onnxgraph.file.dtypes import FLOAT, INT64, STRING
from remodeler.onnxgraph.shapes.fallback import infer_with_onnx
from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import ML, shape_rule
from remodeler.onnxgraph.shapes.rules.unary import like_input
from remodeler.onnxgraph.shapes.values import Tensor, Value

shape_rule("Imputer", domain=ML)(like_input)


@shape_rule("Normalizer", "Scaler", domain=ML)
def _scaled(node: ShapeNode) -> Tensor:
    return Tensor(FLOAT, node.tensor(0).shape)


@shape_rule(
    "LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor", "TreeEnsembleClassifier", domain=ML
)
def _predicted(node: ShapeNode) -> Sequence[Value]:
    shape = node.tensor(0).shape
    if shape is None or len(shape) != 2:
        return infer_with_onnx(node)
    if node.step.op_type != "TreeEnsembleClassifier":
        targets = node.attribute("targets", node.attribute("n_targets", 1))
        return [Tensor(FLOAT, (shape[0], targets))]
    names = node.attribute("classlabels_strings", ())
    classes = len(names or node.attribute("classlabels_int64s", ()))
    return [Tensor(STRING if names else INT64, shape[:1]), Tensor(FLOAT, (shape[0], classes))]
