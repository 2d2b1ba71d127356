"""Finds the least and the greatest value of inner tensors, over some calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.backends.onnx.precision.graph import FloatGraph
from remodeler.onnxgraph.graph.builder import NodeBuilder
from remodeler.onnxgraph.graph.names import Names
from remodeler.providers.onnx.session import Session


def ranges_of(
    graph: FloatGraph, names: Sequence[str], calls: Iterable[Sequence[Array]]
) -> dict[str, Array]:
    """The two ends of each tensor. One that is always empty has 0 for both."""
    model = deepcopy(graph.model)
    nodes = NodeBuilder(Names(model.graph, ()), graph.opset)
    model.graph.ClearField("output")
    for name in names:
        for op in ("ReduceMin", "ReduceMax"):
            model.graph.output.add(name=nodes.add(op, name, keepdims=0))
    model.graph.node.extend(nodes.nodes)
    session = Session(graph.save_trial(model, "ranges"))
    ends = np.array([session.run(inputs) for inputs in calls], np.float32)
    ends = ends.reshape(-1, len(names), 2)
    spans = np.stack([ends[..., 0].min(0), ends[..., 1].max(0)], -1)
    spans[spans[:, 0] > spans[:, 1]] = 0
    return dict(zip(names, spans, strict=True))
