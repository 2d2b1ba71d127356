"""Finds the least, the greatest and the mean values of inner tensors, over some calls."""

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
    graph: FloatGraph, names: Sequence[str], maps: Sequence[str], calls: Iterable[Sequence[Array]]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The two ends of each of `names`, and the mean of each channel of `maps`.

    A tensor that is always empty has 0 for both ends.
    """
    model = deepcopy(graph.model)
    nodes = NodeBuilder(Names(model.graph, ()), graph.opset)
    model.graph.ClearField("output")
    for name in names:
        for op in ("ReduceMin", "ReduceMax"):
            model.graph.output.add(name=nodes.add(op, name, keepdims=0))
    for name in maps:
        model.graph.output.add(name=nodes.add("GlobalAveragePool", name))
    model.graph.node.extend(nodes.nodes)
    session = Session(graph.save_trial(model, "ranges"))
    results = list(map(session.run, calls))
    ends = np.array([each[: 2 * len(names)] for each in results], np.float32)
    ends = ends.reshape(-1, len(names), 2)
    spans = np.stack([ends[..., 0].min(0), ends[..., 1].max(0)], -1)
    spans[spans[:, 0] > spans[:, 1]] = 0
    pooled = zip(*(each[2 * len(names) :] for each in results), strict=True)
    means = (np.concatenate(own).mean(0).ravel() for own in pooled)
    return dict(zip(names, spans, strict=True)), dict(zip(maps, means, strict=True))
