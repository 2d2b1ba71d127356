"""RNN, GRU and LSTM."""

from __future__ import annotations

from remodeler.onnxgraph.shapes.node import ShapeNode
from remodeler.onnxgraph.shapes.registry import MICROSOFT, shape_rule
from remodeler.onnxgraph.shapes.values import Tensor

_INITIAL_STATES = (5, 6)


@shape_rule("RNN", "GRU", "LSTM")
@shape_rule("DynamicQuantizeLSTM", domain=MICROSOFT)
def _recurrent(node: ShapeNode) -> list[Tensor]:
    batch_first = node.attribute("layout", 0)
    length, batch, features = node.shape(0, 3)
    if batch_first:
        length, batch = batch, length
    directions = 2 if node.attribute("direction", "forward") == "bidirectional" else 1
    width_axis = 1 if node.step.domain == MICROSOFT else 2  # its weights are transposed
    hidden = node.attribute("hidden_size", None) or node.shape(2, 3)[width_axis]
    node.facts.require_equal(features, node.shape(1, 3)[width_axis], "the input sizes")
    state = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    for index in filter(node.has, _INITIAL_STATES):
        for expected, found in zip(state, node.shape(index, 3), strict=True):
            node.facts.require_equal(expected, found, "the sizes of the state")
    steps = (batch, length, directions, hidden) if batch_first else (length, *state)
    return [node.output(steps), node.output(state), node.output(state)]
