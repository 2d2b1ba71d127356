"""The shapes that follow from the ops of `ai.onnx.ml` for which ONNX infers none.

They serve edits only: as shape rules, they would change the signatures that locks hold.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from onnx import helper

from remodeler.onnxfile.protos import GraphProto, NodeProto
from remodeler.shapes.dtypes import FLOAT, INT64, STRING
from remodeler.shapes.values import Tensor, Value

ML = "ai.onnx.ml"


def implied_types(graph: GraphProto, values: Mapping[str, Value]) -> Iterator[tuple[str, Tensor]]:
    """For the outputs of such nodes that have no shape yet, where their input has one."""
    for node in (node for node in graph.node if node.domain == ML):
        features = values.get(node.input[0])
        if isinstance(features, Tensor) and features.shape and len(features.shape) == 2:
            for name, tensor in zip(node.output, _results(node, features), strict=False):
                if isinstance(known := values.get(name), Tensor) and known.shape is None:
                    yield name, tensor


def _results(node: NodeProto, features: Tensor) -> list[Tensor]:
    assert features.shape
    rows, given = features.shape[0], {a.name: helper.get_attribute_value(a) for a in node.attribute}
    match node.op_type:
        case "Imputer":
            return [features]
        case "Normalizer" | "Scaler":
            return [Tensor(FLOAT, features.shape)]
        case "LinearRegressor" | "SVMRegressor" | "TreeEnsembleRegressor":
            return [Tensor(FLOAT, (rows, given.get("targets", given.get("n_targets", 1))))]
        case "TreeEnsembleClassifier":
            names = given.get("classlabels_strings")
            classes = len(names or given.get("classlabels_int64s", ()))
            return [Tensor(STRING if names else INT64, (rows,)), Tensor(FLOAT, (rows, classes))]
    return []
