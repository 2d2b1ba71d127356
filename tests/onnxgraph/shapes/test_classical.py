"""The rules for `ai.onnx.ml`, beside what onnxruntime gives."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from remodeler.dims import evaluate
from remodeler.onnxgraph.shapes.infer import infer_shapes

LEAF = {
    **{f"nodes_{key}ids": [0] for key in ("tree", "node", "feature", "truenode", "falsenode")},
    "nodes_modes": ["LEAF"],
    "nodes_values": [0.0],
}


def votes(kind):
    return {f"{kind}_{key}ids": [0] for key in ("tree", "node", "")} | {f"{kind}_weights": [1.0]}


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Imputer", {"imputed_value_floats": [0.0]}),
        ("Normalizer", {"norm": "L1"}),
        ("Scaler", {"offset": [0.0], "scale": [2.0]}),
        ("LinearRegressor", {"coefficients": [1.0] * 6, "targets": 2}),
        ("SVMRegressor", {"coefficients": [1.0] * 3, "rho": [0.0], "kernel_params": [1.0] * 3}),
        ("TreeEnsembleRegressor", LEAF | votes("target") | {"n_targets": 4}),
        ("TreeEnsembleClassifier", LEAF | votes("class") | {"classlabels_int64s": [1, 2]}),
        ("TreeEnsembleClassifier", LEAF | votes("class") | {"classlabels_strings": list("abcd")}),
    ],
)
def test_shapes_are_those_of_a_run(op, attributes):
    names = ["y", "z"] if op.endswith("Classifier") else ["y"]
    graph = helper.make_graph(
        [helper.make_node(op, ["x"], names, domain="ai.onnx.ml", **attributes)],
        "g",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", 3])],
        [onnx.ValueInfoProto(name=name) for name in names],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    values = infer_shapes(model).graph.values
    for name, array in zip(names, session.run(None, {"x": np.ones((7, 3), "f")}), strict=True):
        assert tuple(evaluate(dim, {"N": 7}) for dim in values[name].shape) == array.shape
        assert helper.tensor_dtype_to_np_dtype(values[name].dtype) == array.dtype
