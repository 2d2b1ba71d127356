"""Finds the layers of a graph: each node with a weight, and the nodes that carry its result on.

All else stays in float32. That is what comes before the first layer or after the last, and all
arithmetic on sizes, positions and masks, which no layer's result has a part in.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from math import prod

import numpy as np
from onnx import TensorProto

from remodeler.appliers.examples import Array
from remodeler.backends.onnx.precision.graph import FloatGraph
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.graph.ops import canonical_domain, is_random

_KINDS = {
    **dict.fromkeys(("MatMul", "Gemm"), "matrix"),
    **dict.fromkeys(("Conv", "ConvTranspose"), "convolution"),
    "LSTM": "lstm",
}
_COUNTS = (TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)  # pixels and sound are narrower
_MASKED = 1e4
_OURS = "remodeler/"  # the nodes of a registry's keys, such as the products that resize a frame


@dataclass
class Layer:
    name: str
    kind: str  # "table", one of `_KINDS`, or "other"
    node: OnnxNode
    weights: list[str]
    size: int  # of the weights, in values
    followers: list[OnnxNode] = field(default_factory=list)
    is_last: bool = False  # no other layer reads its result


def find_layers(graph: FloatGraph) -> list[Layer]:
    constants = set(graph.stored)
    inputs = (info.name for info in graph.model.graph.input)
    values = {name for name in inputs if graph.element_type(name) not in _COUNTS}
    owners: dict[str, int] = {}  # of each value, the last layer that it comes from
    layers: list[Layer] = []
    for node in graph.nodes:
        reads = [name for name in node.reads if name and name not in constants]
        if node.op_type in ("Shape", "Size"):
            continue
        if not reads and not is_random(node.proto):
            constants.update(node.outputs)
            continue
        layer = _layer_at(node, graph)
        earlier = [owners[name] for name in reads if name in owners]
        results = [name for name in node.outputs if graph.element_type(name) not in _COUNTS]
        has_values = not values.isdisjoint(reads)
        if has_values or (layer and layer.kind != "other"):
            values.update(results)
        floats = [name for name in reads if graph.element_type(name) not in _COUNTS]
        is_on_results = all(name in owners for name in floats)
        if layer and layer.kind == "other":
            has_values &= is_on_results or not earlier
        if layer and (has_values or layer.kind == "table"):
            earlier = [len(layers)]
            layers.append(layer)
        elif earlier and results and is_on_results and not node.bodies:
            layers[max(earlier)].followers.append(node)
        if earlier:
            owners.update(dict.fromkeys(results, max(earlier)))
    _leave_the_tail(graph, layers)
    _name(layers)
    return layers


def _layer_at(node: OnnxNode, graph: FloatGraph) -> Layer | None:
    if canonical_domain(node.domain) or node.bodies or node.proto.name.startswith(_OURS):
        return None
    stored = {name: weight for name in node.inputs if (weight := graph.weight(name))}
    weights = {n: w for n, w in stored.items() if w.data_type == TensorProto.FLOAT and w.dims}
    kind = _KINDS.get(node.op_type, "other")
    if kind == "other" or node.inputs[1] not in weights:
        kind = "table" if node.op_type == "Gather" else "other"
        weights = {n: w for n, w in weights.items() if sum(dim > 1 for dim in w.dims) > 1}
        if any(_holds_counts(graph.array(name)) for name in weights):
            return None
    elif kind == "matrix" and len(weights[node.inputs[1]].dims) != 2:
        kind = "other"
    size = sum(prod(weight.dims) for weight in weights.values())
    return Layer("", kind, node, list(weights), size) if size else None


def _holds_counts(table: Array) -> bool:
    """Whether it is a mask, a grid, or the sines of positions, and nothing that was learned."""
    largest, is_whole = np.abs(table).max(initial=0), table == np.round(table)
    first = is_whole.reshape(-1, table.shape[-1])[:1]
    return bool(not largest < _MASKED or is_whole.all() or (first.all() and 0.999 < largest <= 1))


def _leave_the_tail(graph: FloatGraph, layers: list[Layer]) -> None:
    """Pooling, softmax and the decoding of boxes save nothing when narrow, and lose much."""
    needed = {name for each in layers if each.kind != "other" for name in each.node.inputs}
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) and node.op_type not in ("Shape", "Size"):
            needed.update(filter(None, node.reads))
    needed.discard("")
    for layer in layers:
        layer.followers = [each for each in layer.followers if not needed.isdisjoint(each.outputs)]
        layer.is_last = needed.isdisjoint(layer.node.outputs)


def _name(layers: list[Layer]) -> None:
    """By the path of the module where a weight or a bias still has it, else as the node is."""
    taken: set[str] = set()
    for layer in layers:
        node = layer.node
        biases = [name for each in layer.followers[:1] for name in each.inputs]
        paths = (n for n in (*layer.weights, *biases) if n.endswith((".weight", ".bias")))
        path = re.sub(r"^(model\.)+", "", next(paths, ""))  # those of the wrappers
        name = path.rpartition(".")[0] or node.proto.name or node.outputs[0]
        layer.name = name if name and name not in taken else f"{name}#{node.index}"
        taken.add(layer.name)
