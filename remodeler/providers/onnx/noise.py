"""An ONNX graph's random numbers, and the graph with fixed numbers in their place."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from remodeler.onnxfile.file import open_model
from remodeler.onnxfile.protos import GraphProto, NodeProto, helper, numpy_helper
from remodeler.onnxfile.repacking import repack
from remodeler.onnxfile.walk import all_graphs
from remodeler.providers.assumptions import NORMAL_DRAW, UNIFORM_DRAW
from remodeler.shapes.infer import Inference

DRAWS = frozenset(["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"])
_SWITCHED_DROPOUT = "Dropout with `training_mode`"
NOISY = DRAWS | {"Bernoulli", "Multinomial", _SWITCHED_DROPOUT}
_FLOAT = 1


def kind_of(node: NodeProto) -> str:
    """Its op type, with a Dropout that may be random told from one that cannot."""
    return _SWITCHED_DROPOUT if node.op_type == "Dropout" and any(node.input[2:]) else node.op_type


def write_with_fixed_draws(source: Path, inference: Inference, path: Path) -> None:
    values = {name: value for g in inference.graph.walk() for name, value in g.values.items()}
    with open_model(source) as file:
        for graph in list(all_graphs(file.model.graph)):
            for i in reversed(range(len(graph.node))):
                if (node := graph.node[i]).op_type in DRAWS:
                    _fix(graph, i, getattr(values.get(node.output[0]), "dtype", 0) or _FLOAT)
        repack(file.model, source.parent, path.with_name(f"{path.name}.data"))
        file.save(path)


def _fix(graph: GraphProto, position: int, dtype: int) -> None:
    node: NodeProto = graph.node[position]
    own = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if "Normal" in node.op_type:
        value = own.get("mean", 0) + own.get("scale", 1) * NORMAL_DRAW
    else:
        value = own.get("low", 0) + (own.get("high", 1) - own.get("low", 0)) * UNIFORM_DRAW
    shape = f"{node.output[0]}/fixed_draw_shape"
    if node.input:
        sizes = helper.make_node("Shape", node.input, [shape])
    else:
        listed = numpy_helper.from_array(np.array(own["shape"], np.int64))
        sizes = helper.make_node("Constant", [], [shape], value=listed)
    filled = numpy_helper.from_array(np.array([value], helper.tensor_dtype_to_np_dtype(dtype)))
    node.CopyFrom(helper.make_node("ConstantOfShape", [shape], node.output, value=filled))
    graph.node.insert(position, sizes)
