"""Finds an ONNX graph's random ops, and replaces their draws with fixed numbers."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import GraphProto, NodeProto, helper, numpy_helper
from remodeler.onnxgraph.file.walk import all_graphs
from remodeler.onnxgraph.graph.nodes import attribute_value
from remodeler.onnxgraph.graph.ops import DRAWS
from remodeler.onnxgraph.shapes.infer import Inference
from remodeler.providers.assumptions import NORMAL_DRAW, UNIFORM_DRAW

_FLOAT = 1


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
    own = {each.name: attribute_value(each) for each in node.attribute}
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
